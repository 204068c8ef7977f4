-- The prediction for each distinct user_id and item_id of a table, view or CTE, given by name.
CREATE OR REPLACE MACRO predict_pairs(pairs, model := 'default') AS TABLE
WITH cfdb_request AS MATERIALIZED (FROM cfdb_model(model, 'predictions', NULL)),
     cfdb_pairs AS MATERIALIZED (
         SELECT DISTINCT cfdb_id(user_id) AS user_id, cfdb_id(item_id) AS item_id
         FROM query_table(pairs)
     )
SELECT user_id, item_id, prediction, support FROM cfdb_predictions('cfdb_request', 'cfdb_pairs');
