-- b + Σ similarity · (r − b) / (Σ similarity + damping), for the arguments of cfdb_prediction_terms.
CREATE OR REPLACE MACRO cfdb_predictions(request_cte, pairs_cte) AS TABLE
WITH sums AS (
    SELECT user_id, item_id, sum(similarity * residual) AS pull, sum(similarity) AS mass,
           count(*) AS terms
    FROM cfdb_prediction_terms(request_cte, pairs_cte)
    GROUP BY user_id, item_id
)
SELECT pair.user_id, pair.item_id,
       CASE WHEN sums.terms IS NULL AND asked.baseline = 'none' THEN asked.global_mean
            ELSE cfdb_baseline(asked, users.bias, items.bias)
                 + coalesce(sums.pull / (sums.mass + asked.damping), 0)
       END AS unclipped,
       least(greatest(unclipped, asked.lowest), asked.highest) AS prediction,
       coalesce(sums.terms, 0) AS support
FROM query_table(pairs_cte) pair
CROSS JOIN query_table(request_cte) asked
LEFT JOIN sums ON sums.user_id = pair.user_id AND sums.item_id = pair.item_id
LEFT JOIN main.cfdb_ids users
  ON users.model_id = asked.model_id AND users.kind = 'user' AND users.id = pair.user_id
LEFT JOIN main.cfdb_ids items
  ON items.model_id = asked.model_id AND items.kind = 'item' AND items.id = pair.item_id;
