-- Every model's neighbour table. It is stored with integer codes, which scan several times as fast.
CREATE OR REPLACE VIEW neighbors AS
SELECT m.model, owner.id, neighbor.id AS neighbor_id, link.rank,
       link.similarity::DOUBLE AS similarity, link.overlap
FROM main.cfdb_models m
JOIN main.cfdb_ids owner ON owner.model_id = m.model_id AND owner.kind = m."by"
JOIN main.cfdb_links link ON link.model_id = owner.model_id AND link.owner = owner.code
JOIN main.cfdb_ids neighbor
  ON neighbor.model_id = link.model_id AND neighbor.kind = owner.kind
 AND neighbor.code = link.neighbor;
