-- The nearest items to one, best first.
CREATE OR REPLACE MACRO similar_items(
    "item", n := 10, model := 'default', among := NULL, "exclude" := []
) AS TABLE
SELECT * RENAME (id AS item_id) FROM cfdb_similar(model, 'item', "item", n, among, "exclude");
