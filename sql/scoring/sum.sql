-- The sum that models/model.py states. scoring/sum.py is the twin.

-- The terms of one user's scores that lead from item to item, for a CTE of their evidence.
-- The candidate is a code, or null for none. `part` says which table a link is of.
CREATE OR REPLACE MACRO cfdb_item_terms(model_name, evidence_cte) AS TABLE
WITH cfdb_no_model AS (SELECT NULL)
-- for each model
, cfdb_of_model_/* id */ AS (
    SELECT target AS candidate, item_id AS neighbor_id, similarity, overlap, rating, part,
           CASE part WHEN NULL THEN NULL::FLOAT
               -- for each item_table
               WHEN /* part */ THEN /* weight */
               -- end
           END AS weight
    FROM (FROM main.cfdb_links WHERE model_id = /* id */ AND /* it is a part from item to item */)
    -- Only an outer join lets DuckDB drop other sources' links while it scans them.
    RIGHT JOIN (
        query_table(evidence_cte) JOIN main.cfdb_ids ON id = item_id AND model_id = /* id */ AND kind = 'item'
    ) ON source = code
    WHERE true
      -- for each item_table
      -- if open_only
      AND (part <> /* part */ OR standing = 0)
      -- end
      -- end
)
-- end
FROM query_table(cfdb_of_model(model_name));

-- All terms in a model by user, given CTEs of the user's evidence and of their peers.
-- The candidate is an id, since a peer may have an item that the model has not.
CREATE OR REPLACE MACRO cfdb_user_terms(model_name, evidence_cte, peers_cte) AS TABLE
WITH cfdb_peer_ids AS (SELECT id FROM query_table(peers_cte)),
     cfdb_peer_rows AS (FROM cfdb_events_of('cfdb_peer_ids'))
SELECT item_id AS candidate, id AS neighbor_id, similarity, overlap, rating, 0 AS part, weight_0 AS weight
FROM cfdb_evidence(model_name, 'cfdb_peer_rows') JOIN query_table(peers_cte) ON id = user_id
UNION ALL
SELECT id, neighbor_id, similarity, overlap, rating, part, weight
FROM cfdb_item_terms(model_name, evidence_cte) JOIN cfdb_ids_of(model_name, 'item') ON code = candidate;

-- One row, with the user's traits and with what an item's floor is multiplied by. The CTEs are those
-- of cfdb_user_terms.
CREATE OR REPLACE MACRO cfdb_traits(model_name, evidence_cte, peers_cte) AS TABLE
WITH cfdb_no_model AS (SELECT NULL)
-- for each model
, cfdb_of_model_/* id */ AS (
    SELECT /* floor_weight */ * least(coalesce(sum(greatest(floor_weight, 0)), 0), /* most_mass */) AS mass,
           /* the trait size */ AS size, /* the trait recency */ AS recency
    -- if by_user
    FROM (SELECT similarity AS floor_weight FROM query_table(peers_cte))
    -- else
    FROM query_table(evidence_cte)
    -- end
)
-- end
FROM query_table(cfdb_of_model(model_name));

CREATE OR REPLACE MACRO cfdb_suit(size, size_tilt, recency, recency_tilt) AS
exp(coalesce(size * size_tilt + recency * recency_tilt, 0));

-- The score is the predicted rating, for the items that some neighbour supports.
CREATE OR REPLACE MACRO cfdb_scores_by_rating(model_name, who, recent_ids, recent_amounts) AS TABLE
WITH cfdb_peer_ids AS (SELECT id FROM cfdb_peers_of(model_name, who)),
     cfdb_ratable_by_item AS (SELECT id FROM cfdb_ids_of(model_name, 'item')),
     cfdb_ratable_by_user AS (SELECT DISTINCT item_id AS id FROM cfdb_events_of('cfdb_peer_ids')),
     cfdb_asker(cfdb_user) AS (SELECT cfdb_id(who)),
     cfdb_pairs AS MATERIALIZED (
         SELECT row_number() OVER () AS pair, cfdb_user AS user_id, id AS item_id
         FROM cfdb_asker, (FROM query_table(cfdb_by(model_name, 'cfdb_ratable')))
     ),
     cfdb_asked_rows AS (
         SELECT * REPLACE (cfdb_user AS user_id)
         FROM cfdb_own_events(who, recent_ids, recent_amounts), cfdb_asker
     )
-- Rounded, so that the order in which terms were added breaks no tie.
SELECT id, prediction AS score, round(unclipped, 9) AS merit, hot,
       prediction IS NOT NULL AS is_personal, is_new
FROM cfdb_ids_of(model_name, 'item') FULL JOIN (
    SELECT item_id AS id, prediction, unclipped
    FROM cfdb_predictions(model_name, 'cfdb_pairs', 'cfdb_asked_rows') WHERE support > 0
) USING (id);

-- Every item's score for a user, where `need` is 'any', or for a cart, where it is 'item'.
-- `merit` orders the items, and is null for those without a score.
CREATE OR REPLACE MACRO cfdb_scores(model_name, need, who, recent_ids, recent_amounts, with_new) AS TABLE
WITH cfdb_own AS MATERIALIZED (FROM cfdb_own_evidence(model_name, who, recent_ids, recent_amounts)),
     cfdb_peers AS MATERIALIZED (FROM cfdb_peers_of(model_name, who)),
     cfdb_totals_by_item AS (
         FROM cfdb_ids_of(model_name, 'item') LEFT JOIN (
             SELECT candidate AS code, sum(similarity * weight) AS total
             FROM cfdb_item_terms(model_name, 'cfdb_own') GROUP BY candidate
         ) USING (code)
     ),
     cfdb_totals_by_user AS (
         FROM cfdb_ids_of(model_name, 'item') FULL JOIN (
             SELECT candidate AS id, sum(similarity * weight) AS total
             FROM cfdb_user_terms(model_name, 'cfdb_own', 'cfdb_peers') GROUP BY candidate
         ) USING (id)
     ),
     cfdb_summed AS (
         SELECT id, hot, is_new, cfdb_suit(size, size_tilt, recency, recency_tilt) AS suit,
                mass * coalesce(floor, 0) AS least_score,
                if(is_new AND NOT (with_new), 0, coalesce(lift, 1) * coalesce(total, 0) + least_score) AS whole
         FROM query_table('cfdb_totals_by_' || cfdb_model_by(model_name)),
              cfdb_traits(model_name, 'cfdb_own', 'cfdb_peers')
     ),
     cfdb_by_evidence AS (
         SELECT id, if(whole > 0, whole * suit, NULL) AS score, score AS merit, hot,
                whole > least_score AS is_personal, is_new
         FROM cfdb_summed
     ),
     cfdb_by_rating AS (FROM cfdb_scores_by_rating(model_name, who, recent_ids, recent_amounts))
SELECT coalesce(id, item_id) AS id, score, merit, hot, is_personal IS TRUE AS is_personal,
       is_new IS TRUE AS is_new, coalesce(standing, 0) AS standing
FROM query_table(cfdb_if_suited(
    model_name, need, 'cfdb_by_' || if(need = 'item', 'evidence', cfdb_model_rank_by(model_name))
))
FULL JOIN cfdb_own ON item_id = id;
