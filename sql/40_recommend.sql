-- A user's best unseen items.
CREATE OR REPLACE MACRO recommend(
    "user", n := 10, model := 'default', among := NULL, "exclude" := [], include_seen := false,
    fill := true
) AS TABLE
FROM cfdb_list(
    model,
    if(cfdb_model(model)['rank_by'] = 'rating', 'cfdb_rating', cfdb_by(model, 'cfdb_evidence')),
    "user", NULL, n, among, "exclude", include_seen, fill
);
