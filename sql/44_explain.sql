-- Why an item is recommended: one row per neighbour, adding up to its score.
CREATE OR REPLACE MACRO "explain"("user", item, model := 'default') AS TABLE
WITH cfdb_own AS (FROM cfdb_seen("user", NULL)),
     cfdb_wanted_by_item AS (FROM cfdb_code_of(model, 'item', item)),
     cfdb_wanted_by_user AS (SELECT cfdb_id(item))
SELECT neighbor_id, similarity::DOUBLE AS similarity, overlap, rating, weight::DOUBLE AS weight,
       contribution
FROM cfdb_evidence(model, "user", 'cfdb_own')
JOIN query_table(cfdb_by(model, 'cfdb_wanted')) wanted(candidate) USING (candidate)
ORDER BY contribution DESC, neighbor_id;
