-- The terms of the predictions of many pairs: one row per pair and neighbour that has a rating.
-- The arguments name two CTEs of the caller: a model's row, and distinct pairs of ids.
-- The `owner` is the id whose neighbours are stored, and the `other` is the rest of the pair.
CREATE OR REPLACE MACRO cfdb_prediction_terms(request_cte, pairs_cte) AS TABLE
WITH asked AS NOT MATERIALIZED (FROM query_table(request_cte)),
     known AS NOT MATERIALIZED (
         SELECT ids.* FROM main.cfdb_ids ids JOIN asked USING (model_id)
     ),
     owned AS MATERIALIZED (
         SELECT pair.user_id, pair.item_id, owner.model_id, owner.code,
                if(asked."by" = 'item', pair.user_id, pair.item_id) AS other_id
         FROM query_table(pairs_cte) pair
         CROSS JOIN asked
         JOIN known owner
           ON owner.kind = asked."by"
          AND owner.id = if(asked."by" = 'item', pair.item_id, pair.user_id)
     ),
     raters AS MATERIALIZED (
         SELECT DISTINCT other_id AS user_id FROM owned, asked WHERE asked."by" = 'item'
         -- if user_models
         UNION
         SELECT peer.id
         FROM (SELECT DISTINCT model_id, code FROM owned, (SELECT "by" FROM asked) WHERE "by" = 'user') owner
         JOIN main.cfdb_links link ON link.model_id = owner.model_id AND link.owner = owner.code
         JOIN known peer ON peer.kind = 'user' AND peer.code = link.neighbor
         -- end
     ),
     rated AS MATERIALIZED (
         SELECT if(asked."by" = 'item', items.code, users.code) AS code,
                if(asked."by" = 'item', seen.item_id, seen.user_id) AS neighbor_id,
                if(asked."by" = 'item', seen.user_id, seen.item_id) AS other_id,
                seen.rating,
                seen.rating - cfdb_baseline(asked, users.bias, items.bias) AS residual
         FROM (FROM main.history SEMI JOIN raters USING (user_id)) seen
         CROSS JOIN asked
         LEFT JOIN (FROM known WHERE kind = 'user') users ON users.id = seen.user_id
         LEFT JOIN (FROM known WHERE kind = 'item') items ON items.id = seen.item_id
         WHERE seen.rating IS NOT NULL
     )
SELECT owned.user_id, owned.item_id, rated.neighbor_id, link.similarity::DOUBLE AS similarity,
       link.overlap, rated.rating, rated.residual
FROM owned
JOIN main.cfdb_links link ON link.model_id = owned.model_id AND link.owner = owned.code
JOIN rated ON rated.other_id = owned.other_id AND rated.code = link.neighbor
-- if predict_limits
QUALIFY row_number() OVER (PARTITION BY owned.user_id, owned.item_id ORDER BY link.rank)
        <= (SELECT coalesce(predict_k, 1e18::BIGINT) FROM asked)
-- end
;
