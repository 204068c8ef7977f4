-- The rating that a user would give an item, and how many neighbours it rests on.
CREATE OR REPLACE MACRO predict("user", item, model := 'default') AS TABLE
WITH cfdb_pairs(pair, user_id, item_id) AS (SELECT 1, cfdb_id("user"), cfdb_id(item))
SELECT user_id, item_id, prediction, support FROM cfdb_predictions(model, 'cfdb_pairs');
