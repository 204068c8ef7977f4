-- b + Σ similarity · (r − b) / (Σ similarity + damping), for the pairs of cfdb_prediction_terms.
CREATE OR REPLACE MACRO cfdb_predictions(model_name, pairs_cte) AS TABLE
WITH cfdb_sums AS (
    SELECT pair, sum(similarity * residual) AS pull, sum(similarity) AS mass, count(*) AS terms
    FROM cfdb_prediction_terms(model_name, pairs_cte)
    GROUP BY pair
)
SELECT asked.user_id, asked.item_id,
       CASE WHEN terms IS NULL AND cfdb_model(model_name)['baseline'] = 'none'
            THEN cfdb_model(model_name)['global_mean']
            ELSE cfdb_baseline(model_name, users.bias, items.bias)
                 + coalesce(pull / (mass + cfdb_model(model_name)['damping']), 0)
       END AS unclipped,
       least(greatest(unclipped, cfdb_model(model_name)['lowest']), cfdb_model(model_name)['highest'])
           AS prediction,
       coalesce(terms, 0) AS support
FROM query_table(pairs_cte) asked
LEFT JOIN cfdb_sums USING (pair)
LEFT JOIN cfdb_ids_of(model_name, 'user') users ON users.id = asked.user_id
LEFT JOIN cfdb_ids_of(model_name, 'item') items ON items.id = asked.item_id;
