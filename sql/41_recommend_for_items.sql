-- The best items to go with a cart, in which each item has weight 1 and counts as seen.
CREATE OR REPLACE MACRO recommend_for_items(
    ids, n := 10, model := 'default', among := NULL, "exclude" := [], include_seen := false,
    fill := true
) AS TABLE
FROM cfdb_list(
    model, cfdb_if_suited(model, 'item', 'cfdb_evidence_by_item'),
    NULL, ids, n, among, "exclude", include_seen, fill
);
