-- Why an item is recommended: one row per neighbour, adding up to its score.
CREATE OR REPLACE MACRO "explain"("user", item, model := 'default') AS TABLE
WITH cfdb_request AS MATERIALIZED (FROM cfdb_model(model, 'any', "user")),
     cfdb_own AS MATERIALIZED (FROM cfdb_seen("user", NULL)),
     cfdb_wanted AS (SELECT cfdb_id(item) AS id),
     cfdb_code AS (
         SELECT ids.code
         FROM main.cfdb_ids ids
         JOIN cfdb_request asked ON asked.model_id = ids.model_id
         JOIN cfdb_wanted wanted ON wanted.id = ids.id
         WHERE ids.kind = 'item'
     )
SELECT term.neighbor_id, term.similarity::DOUBLE AS similarity, term.overlap, term.rating,
       term.weight::DOUBLE AS weight, (term.similarity * term.weight)::DOUBLE AS contribution
FROM cfdb_evidence('cfdb_request', 'cfdb_own') term
WHERE term.weight IS NOT NULL
  AND (term.code = (FROM cfdb_code) OR term.item_id = (FROM cfdb_wanted))
ORDER BY contribution DESC, neighbor_id;
