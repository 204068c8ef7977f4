-- An item's or a user's stored neighbours, filtered and cut to size.
CREATE OR REPLACE MACRO cfdb_similar(id_kind, given_id, size, model_name, only_these, not_these) AS TABLE
WITH cfdb_request AS MATERIALIZED (FROM cfdb_model(model_name, id_kind, given_id)),
     cfdb_found(cfdb_neighbor, cfdb_rank, cfdb_similarity, cfdb_overlap) AS (
         SELECT neighbor.id, link.rank, link.similarity::DOUBLE, link.overlap
         FROM cfdb_request asked
         JOIN main.cfdb_ids owner
           ON owner.model_id = asked.model_id AND owner.kind = id_kind AND owner.id = asked.id
         JOIN main.cfdb_links link ON link.model_id = owner.model_id AND link.owner = owner.code
         JOIN main.cfdb_ids neighbor
           ON neighbor.model_id = link.model_id AND neighbor.kind = id_kind
          AND neighbor.code = link.neighbor
     ),
     cfdb_barred(cfdb_barred_id) AS (
         FROM cfdb_id_list(not_these)
         UNION ALL FROM main.cfdb_unavailable WHERE id_kind = 'item'
     )
SELECT row_number() OVER (ORDER BY cfdb_rank) AS rank, cfdb_neighbor AS id,
       cfdb_similarity AS similarity, cfdb_overlap AS overlap
FROM cfdb_found ANTI JOIN cfdb_barred ON cfdb_barred_id = cfdb_neighbor
WHERE only_these IS NULL OR cfdb_neighbor IN (FROM cfdb_id_list(only_these))
ORDER BY rank
LIMIT size;
