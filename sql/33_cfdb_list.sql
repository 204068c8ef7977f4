-- The list for a user or a cart: scored items first, then popular ones, filtered and cut to size.
-- `scoring` names the CTE that scores.
CREATE OR REPLACE MACRO cfdb_list(
    model_name, scoring, who, cart, size, only_these, not_these, with_seen, with_fill
) AS TABLE
WITH cfdb_own AS MATERIALIZED (FROM cfdb_seen(who, cart)),
     cfdb_sums AS (
         SELECT candidate, sum(contribution) AS score
         FROM cfdb_evidence(model_name, who, 'cfdb_own')
         GROUP BY candidate
         HAVING score > 0
     ),
     cfdb_evidence_by_user AS (SELECT candidate, score, score FROM cfdb_sums),
     cfdb_evidence_by_item AS (
         SELECT id, score, score
         FROM cfdb_sums JOIN cfdb_ids_of(model_name, 'item') ON code = candidate
     ),
     cfdb_ratable_by_item AS (SELECT id FROM cfdb_ids_of(model_name, 'item')),
     cfdb_ratable_by_user AS (SELECT DISTINCT item_id AS id FROM cfdb_peer_history(model_name, who)),
     cfdb_pairs AS MATERIALIZED (
         SELECT row_number() OVER () AS pair, user_id, id AS item_id
         FROM (SELECT cfdb_id(who)) cfdb_asker(user_id),
              (FROM query_table(cfdb_by(model_name, 'cfdb_ratable')))
     ),
     cfdb_rating AS (
         -- Rounded, so that the order in which terms were added breaks no tie.
         SELECT item_id, prediction, round(unclipped, 9)
         FROM cfdb_predictions(model_name, 'cfdb_pairs')
         WHERE support > 0
     ),
     cfdb_candidates(cfdb_item, cfdb_score, cfdb_merit, cfdb_seen_by) AS (
         SELECT *, 0 FROM query_table(scoring)
         UNION ALL
         SELECT id, NULL, NULL, seen_by FROM cfdb_ids_of(model_name, 'item')
     ),
     cfdb_barred(cfdb_barred_item) AS (
         FROM (SELECT item_id AS cfdb_item FROM cfdb_own) WHERE NOT with_seen
         UNION ALL FROM cfdb_id_list(not_these)
         UNION ALL FROM main.cfdb_unavailable
     ),
     -- Twice the size, since an item can come once with a score and once as popular.
     cfdb_leaders AS (
         FROM cfdb_candidates ANTI JOIN cfdb_barred ON cfdb_barred_item = cfdb_item
         WHERE (with_fill OR cfdb_score IS NOT NULL)
           AND (only_these IS NULL OR cfdb_item IN (FROM cfdb_id_list(only_these)))
         ORDER BY cfdb_merit DESC NULLS LAST, cfdb_seen_by DESC, cfdb_item
         LIMIT 2 * size::BIGINT
     )
SELECT row_number() OVER (
           ORDER BY max(cfdb_merit) DESC NULLS LAST, min(cfdb_seen_by) DESC, cfdb_item
       ) AS rank,
       cfdb_item AS item_id,
       max(cfdb_score) AS score,
       if(max(cfdb_score) IS NULL, 'popular', 'neighbors') AS source
FROM cfdb_leaders
GROUP BY cfdb_item
ORDER BY rank
LIMIT size;
