-- The terms of every score: one row per candidate and neighbour.
-- The arguments name two CTEs of the caller: cfdb_model's row for a user, and cfdb_seen's rows.
-- Item models name the candidate by its code, and user models by its id.
CREATE OR REPLACE MACRO cfdb_evidence(request_cte, own_cte) AS TABLE
WITH asked AS NOT MATERIALIZED (FROM query_table(request_cte)),
     weighted AS NOT MATERIALIZED (
         SELECT ids.model_id, ids.code, ids.id, own.rating, asked.via,
                if(own.in_cart, 1, cfdb_weight(own.rating, asked.weight, asked.neutral)) AS weight
         FROM query_table(own_cte) own
         JOIN asked ON asked."by" = 'item'
         JOIN main.cfdb_ids ids
           ON ids.model_id = asked.model_id AND ids.kind = 'item' AND ids.id = own.item_id
     )
     -- if user_models
     , peers AS MATERIALIZED (
         SELECT peer.id, link.rank, link.similarity, link.overlap
         FROM asked
         JOIN main.cfdb_ids ids
           ON ids.model_id = asked.model_id AND ids.kind = 'user' AND ids.id = asked.id
         JOIN main.cfdb_links link ON link.model_id = ids.model_id AND link.owner = ids.code
         JOIN main.cfdb_ids peer
           ON peer.model_id = link.model_id AND peer.kind = 'user' AND peer.code = link.neighbor
         WHERE asked."by" = 'user'
     ),
     -- DuckDB skips row groups in a join only up to 50 keys.
     peer_history AS (
         FROM main.history JOIN (FROM peers WHERE rank <= 50) peer ON peer.id = user_id
         UNION ALL
         FROM main.history JOIN (FROM peers WHERE rank BETWEEN 51 AND 100) peer ON peer.id = user_id
         UNION ALL
         FROM main.history JOIN (FROM peers WHERE rank > 100) peer ON peer.id = user_id
     )
     -- end
SELECT link.owner AS code, NULL::VARCHAR AS item_id, seen.id AS neighbor_id,
       link.similarity, link.overlap, seen.rating, seen.weight
FROM main.cfdb_links link
JOIN weighted seen ON seen.model_id = link.model_id AND seen.code = link.neighbor
WHERE seen.via = 'candidate'
-- if history_models
UNION ALL
SELECT link.neighbor, NULL, seen.id, link.similarity, link.overlap, seen.rating, seen.weight
FROM main.cfdb_links link
JOIN weighted seen ON seen.model_id = link.model_id AND seen.code = link.owner
WHERE seen.via = 'history'
-- end
-- if user_models
UNION ALL
SELECT NULL, peer.item_id, peer.id, peer.similarity, peer.overlap, peer.rating,
       cfdb_weight(peer.rating, asked.weight, asked.neutral)
FROM peer_history peer, asked
-- end
;
