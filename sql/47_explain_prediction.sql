-- Why a rating is predicted: one row per neighbour, adding up to the unclipped prediction less b.
-- A neighbour's weight is its rating less its own baseline.
CREATE OR REPLACE MACRO explain_prediction("user", item, model := 'default') AS TABLE
WITH cfdb_request AS MATERIALIZED (FROM cfdb_model(model, 'predictions', NULL)),
     cfdb_pairs(user_id, item_id) AS (SELECT cfdb_id("user"), cfdb_id(item))
SELECT neighbor_id, similarity, overlap, rating, residual AS weight,
       similarity * residual / (sum(similarity) OVER () + asked.damping) AS contribution
FROM cfdb_prediction_terms('cfdb_request', 'cfdb_pairs'), (SELECT damping FROM cfdb_request) asked
ORDER BY contribution DESC, neighbor_id;
