-- A user's best unseen items.
CREATE OR REPLACE MACRO recommend(
    "user", n := 10, model := 'default', among := NULL, "exclude" := [], include_seen := false,
    fill := true
) AS TABLE
FROM cfdb_list("user", NULL, n, model, 'any', among, "exclude", include_seen, fill);
