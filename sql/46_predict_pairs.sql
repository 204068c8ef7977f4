-- The prediction for each distinct user_id and item_id of a table, view or CTE, given by name.
CREATE OR REPLACE MACRO predict_pairs(pairs, model := 'default') AS TABLE
WITH cfdb_pairs(pair, user_id, item_id) AS MATERIALIZED (
    SELECT row_number() OVER (), *
    FROM (SELECT DISTINCT cfdb_id(user_id), cfdb_id(item_id) FROM query_table(pairs))
)
SELECT user_id, item_id, prediction, support FROM cfdb_predictions(model, 'cfdb_pairs');
