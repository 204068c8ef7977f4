-- A model's settings are JSON, so that a new one needs no new format. `named` has those that a user
-- chose, `recipe` adds the defaults, and `settings` what the data decided. `constants` has what the
-- refresh learned of the data as a whole. A model of format 0001 has no recipe, so the next refresh
-- builds it anew; until then it answers as before.
CREATE TABLE cfdb_models_0002 AS
SELECT model_id, model, "by", named, NULL::VARCHAR AS recipe,
       -- A merge keeps the nulls of its first argument only.
       json_merge_patch(
           to_json(struct_pack(
               "by", metric, k, min_overlap, shrink, weight, neutral, via, rank_by, baseline,
               damping, predict_k, recency := 'off', repeat := 0, content := []::VARCHAR[]
           )),
           to_json(parameters)
       )::VARCHAR AS settings,
       to_json(struct_pack(
           predicts, global_mean, lowest, highest, "offset" := if(baseline = 'none', 0, global_mean)
       ))::VARCHAR AS constants,
       neighbors, fingerprint, NULL::VARCHAR AS content_digest, built_at
FROM cfdb_models;
DROP TABLE cfdb_models;
ALTER TABLE cfdb_models_0002 RENAME TO cfdb_models;

CREATE TABLE cfdb_ids_0002 AS
SELECT model_id, kind, code, id, bias,
       1::DOUBLE AS lift,
       seen_by / greatest(max(seen_by) OVER (PARTITION BY model_id), 1) AS hot,
       if(kind = 'item', 0, NULL)::FLOAT AS repeat,
       if(kind = 'item', false, NULL) AS is_new
FROM cfdb_ids
ORDER BY model_id, kind, code;
DROP TABLE cfdb_ids;
ALTER TABLE cfdb_ids_0002 RENAME TO cfdb_ids;

-- Links from items with few or no events to those whose text is like theirs, by owner.
CREATE TABLE cfdb_content_links (
    model_id INTEGER, owner INTEGER, neighbor INTEGER,
    similarity FLOAT USING COMPRESSION uncompressed, is_new BOOLEAN
);

-- `made_by` is the model behind a list that is stored under another name. `seen` is that model's
-- rule for what a user's later events take out of the list.
ALTER TABLE cfdb_stored ADD COLUMN made_by VARCHAR;
ALTER TABLE cfdb_stored ADD COLUMN seen VARCHAR DEFAULT 'goals';
