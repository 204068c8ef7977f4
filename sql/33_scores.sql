-- Every candidate for a user or a cart, with its score. `scoring` names the CTE that scores.
--     score(u, i) = lift(i) · Σ similarity · weight  +  prior · mass(u) · hot(i)
-- `merit` orders the candidates, and is null for those that are only fill.
CREATE OR REPLACE MACRO cfdb_scores(
    model_name, scoring, evidence_cte, who, recent_ids, recent_amounts, to_new
) AS TABLE
WITH cfdb_items AS (FROM cfdb_ids_of(model_name, 'item')),
     cfdb_peers AS MATERIALIZED (FROM cfdb_peers_of(model_name, who)),
     cfdb_totals_by_item AS (
         FROM cfdb_items LEFT JOIN (
             SELECT candidate AS code, sum(similarity * weight) AS total
             FROM cfdb_item_terms(model_name, evidence_cte, to_new) GROUP BY candidate
         ) USING (code)
     ),
     cfdb_totals_by_user AS (
         FROM cfdb_items FULL JOIN (
             SELECT candidate AS id, sum(similarity * weight) AS total
             FROM cfdb_user_terms(model_name, evidence_cte, 'cfdb_peers') GROUP BY candidate
         ) USING (id)
     ),
     cfdb_parts AS (
         SELECT id, hot, is_new, popularity * coalesce(hot, 0) AS popular_part,
                coalesce(lift, 1) * coalesce(total, 0) + popular_part AS whole
         FROM query_table(cfdb_by(model_name, 'cfdb_totals')),
              cfdb_popularity(model_name, evidence_cte, 'cfdb_peers')
     ),
     cfdb_by_evidence AS (
         SELECT id, hot, is_new, if(whole > 0, whole, NULL) AS score, score AS merit,
                whole > popular_part AS is_personal
         FROM cfdb_parts
     ),

     cfdb_peer_ids AS (SELECT id FROM cfdb_peers),
     cfdb_ratable_by_item AS (SELECT id FROM cfdb_items),
     cfdb_ratable_by_user AS (SELECT DISTINCT item_id AS id FROM cfdb_events_of('cfdb_peer_ids')),
     cfdb_asker(cfdb_user) AS (SELECT cfdb_id(who)),
     cfdb_pairs AS MATERIALIZED (
         SELECT row_number() OVER () AS pair, cfdb_user AS user_id, id AS item_id
         FROM cfdb_asker, (FROM query_table(cfdb_by(model_name, 'cfdb_ratable')))
     ),
     cfdb_asked_rows AS (
         SELECT * REPLACE (cfdb_user AS user_id)
         FROM cfdb_own_events(who, recent_ids, recent_amounts), cfdb_asker
     ),
     cfdb_by_rating AS (
         -- Rounded, so that the order in which terms were added breaks no tie.
         SELECT id, hot, is_new, prediction AS score, round(unclipped, 9) AS merit,
                prediction IS NOT NULL AS is_personal
         FROM cfdb_items FULL JOIN (
             SELECT item_id AS id, prediction, unclipped
             FROM cfdb_predictions(model_name, 'cfdb_pairs', 'cfdb_asked_rows') WHERE support > 0
         ) USING (id)
     )
SELECT id, score, merit, if(merit IS NULL, hot, 0) AS fill_order, is_personal,
       coalesce(is_new, false) AS is_new
FROM query_table(scoring);
