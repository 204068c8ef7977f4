-- The list for a user or a cart: scored items first, then popular ones, filtered and cut to size.
CREATE OR REPLACE MACRO cfdb_list(
    who, cart, size, model_name, model_need, only_these, not_these, with_seen, with_fill
) AS TABLE
WITH cfdb_request AS MATERIALIZED (FROM cfdb_model(model_name, model_need, who)),
     cfdb_own AS MATERIALIZED (FROM cfdb_seen(who, cart)),
     cfdb_catalog AS MATERIALIZED (
         SELECT ids.code, ids.id, ids.seen_by
         FROM main.cfdb_ids ids JOIN cfdb_request USING (model_id)
         WHERE ids.kind = 'item'
     ),
     cfdb_scored AS (
         SELECT coalesce(sums.item_id, item.id) AS item_id, sums.score
         FROM (
             SELECT code, item_id, sum((similarity * weight)::DOUBLE) AS score
             FROM cfdb_evidence('cfdb_request', 'cfdb_own')
             GROUP BY code, item_id
         ) sums
         LEFT JOIN cfdb_catalog item ON item.code = sums.code
     ),
     -- if rating_ranks
     cfdb_by_rating AS MATERIALIZED (
         FROM cfdb_request WHERE rank_by = 'rating' AND id IS NOT NULL
     ),
     -- A neighbouring user may have rated an item that is newer than the model.
     cfdb_pairs AS MATERIALIZED (
         SELECT asked.id AS user_id, item.id AS item_id
         FROM cfdb_by_rating asked,
              (SELECT id FROM cfdb_catalog UNION SELECT item_id FROM cfdb_scored) item
     ),
     -- end
     cfdb_candidates(cfdb_item, cfdb_score, cfdb_merit, cfdb_seen_by) AS (
         SELECT item_id, score, score, 0 FROM cfdb_scored WHERE score > 0
         -- if rating_ranks
         AND NOT EXISTS (FROM cfdb_by_rating)
         UNION ALL
         -- Rounded, so that the order in which terms were added breaks no tie.
         SELECT item_id, prediction, round(unclipped, 9), 0
         FROM cfdb_predictions('cfdb_by_rating', 'cfdb_pairs') WHERE support > 0
         -- end
         UNION ALL
         SELECT id, NULL, NULL, seen_by FROM cfdb_catalog
     ),
     cfdb_barred(cfdb_barred_item) AS (
         SELECT cfdb_item FROM (SELECT item_id AS cfdb_item FROM cfdb_own) WHERE NOT with_seen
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
