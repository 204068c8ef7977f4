-- An item's or a user's stored neighbours, filtered and cut to size.
CREATE OR REPLACE MACRO cfdb_similar(
    model_name, id_kind, given_id, size, only_these, not_these
) AS TABLE
WITH cfdb_found(cfdb_neighbor, cfdb_rank, cfdb_similarity, cfdb_overlap) AS (
         FROM cfdb_neighbors_of(model_name, id_kind, given_id)
     ),
     cfdb_barred(cfdb_barred_id) AS (
         FROM cfdb_id_list(not_these)
         UNION ALL FROM main.cfdb_unavailable WHERE id_kind = 'item'
     )
SELECT row_number() OVER (ORDER BY cfdb_rank) AS rank, cfdb_neighbor AS id,
       cfdb_similarity::DOUBLE AS similarity, cfdb_overlap AS overlap
FROM query_table(cfdb_if_suited(model_name, id_kind, 'cfdb_found'))
ANTI JOIN cfdb_barred ON cfdb_barred_id = cfdb_neighbor
WHERE only_these IS NULL OR cfdb_neighbor IN (FROM cfdb_id_list(only_these))
ORDER BY rank
LIMIT size;
