-- One model's rows. `id_kind` is 'item' or 'user'.
CREATE OR REPLACE MACRO cfdb_ids_of(model_name, id_kind) AS TABLE
SELECT code, id, seen_by, bias FROM main.cfdb_ids
WHERE model_id = cfdb_model(model_name)['model_id'] AND kind = id_kind;

CREATE OR REPLACE MACRO cfdb_links_of(model_name) AS TABLE
SELECT owner, neighbor, rank, similarity, overlap FROM main.cfdb_links
WHERE model_id = cfdb_model(model_name)['model_id'];

CREATE OR REPLACE MACRO cfdb_code_of(model_name, id_kind, given_id) AS TABLE
SELECT cfdb_code AS code
FROM cfdb_ids_of(model_name, id_kind) cfdb_known(cfdb_code, cfdb_text, cfdb_seen_by, cfdb_bias)
WHERE cfdb_text = cfdb_id(given_id);

-- The stored neighbours of one id.
CREATE OR REPLACE MACRO cfdb_neighbors_of(model_name, id_kind, given_id) AS TABLE
SELECT neighbor.id, link.rank, link.similarity, link.overlap
FROM cfdb_code_of(model_name, id_kind, given_id) cfdb_owner(cfdb_code)
JOIN cfdb_links_of(model_name) link ON link.owner = cfdb_code
JOIN cfdb_ids_of(model_name, id_kind) neighbor ON neighbor.code = link.neighbor;
