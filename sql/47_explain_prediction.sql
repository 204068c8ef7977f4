-- Why a rating is predicted: one row per neighbour, adding up to the unclipped prediction less b.
-- A neighbour's weight is its rating less its own baseline.
CREATE OR REPLACE MACRO explain_prediction("user", item, model := 'default') AS TABLE
WITH cfdb_pairs(pair, user_id, item_id) AS (SELECT 1, cfdb_id("user"), cfdb_id(item))
SELECT neighbor_id, similarity, overlap, rating, residual AS weight,
       similarity * residual / (sum(similarity) OVER () + cfdb_model(model)['damping'])
           AS contribution
FROM cfdb_prediction_terms(model, 'cfdb_pairs')
ORDER BY contribution DESC, neighbor_id;
