-- The rating that a user would give an item, and how many neighbours it rests on.
CREATE OR REPLACE MACRO predict("user", item, model := 'default') AS TABLE
WITH cfdb_request AS MATERIALIZED (FROM cfdb_model(model, 'predictions', NULL)),
     cfdb_pairs(user_id, item_id) AS (SELECT cfdb_id("user"), cfdb_id(item))
SELECT user_id, item_id, prediction, support FROM cfdb_predictions('cfdb_request', 'cfdb_pairs');
