-- The nearest users to one, best first.
CREATE OR REPLACE MACRO similar_users(
    "user", n := 10, model := 'default', among := NULL, "exclude" := []
) AS TABLE
SELECT * RENAME (id AS user_id) FROM cfdb_similar(model, 'user', "user", n, among, "exclude");
