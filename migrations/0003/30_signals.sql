-- The links of every signal have one shape, from the id that a score starts at to the one that it
-- reaches, and are sorted that way. Part 0 is the table of the model's metric, the only one with
-- ranks and overlaps. In a model by user it leads from users to their neighbours.
-- Naming each compression spares a refresh the trial of all the others. Packing targets and
-- similarities too would save a third of the space, and double the time of reading them.
CREATE TABLE cfdb_links_0003 (
    model_id INTEGER USING COMPRESSION rle, part INTEGER USING COMPRESSION rle,
    source INTEGER USING COMPRESSION rle, target INTEGER USING COMPRESSION uncompressed,
    rank INTEGER USING COMPRESSION bitpacking, similarity FLOAT USING COMPRESSION uncompressed,
    overlap INTEGER USING COMPRESSION bitpacking
);
INSERT INTO cfdb_links_0003
SELECT model_id, 0, if(is_backwards, neighbor, owner), if(is_backwards, owner, neighbor),
       rank, similarity, overlap
FROM (
    SELECT *, model_id IN (
        SELECT model_id FROM cfdb_models WHERE "by" = 'item' AND (settings ->> 'via') = 'candidate'
    ) AS is_backwards
    FROM cfdb_links
)
ORDER BY 1, 3;
INSERT INTO cfdb_links_0003 (model_id, part, source, target, similarity)
SELECT model_id, 2, code, code, repeat FROM cfdb_ids WHERE repeat <> 0
UNION ALL
SELECT model_id, 3, owner, neighbor, similarity FROM cfdb_content_links
UNION ALL
SELECT model_id, 4, neighbor, owner, similarity * 0.125::FLOAT FROM cfdb_content_links
ORDER BY 1, 2, 3;
DROP TABLE cfdb_links;
DROP TABLE cfdb_content_links;
ALTER TABLE cfdb_links_0003 RENAME TO cfdb_links;

-- `floor` is what an item scores without any link. A tilt is how much more it suits a user who has
-- more of that trait.
CREATE TABLE cfdb_ids_0003 AS
SELECT model_id, kind, code, id, bias, lift, hot, hot AS floor, is_new,
       0::DOUBLE AS size_tilt, 0::DOUBLE AS recency_tilt
FROM cfdb_ids
ORDER BY model_id, kind, code;
DROP TABLE cfdb_ids;
ALTER TABLE cfdb_ids_0003 RENAME TO cfdb_ids;

-- `signals` describes the tables of the score, and `weights` what was learnt. Both are JSON.
-- An older model was set by hand. If it names a setting of the score, it stays so.
CREATE TABLE cfdb_models_0003 AS
WITH mixed AS (
    SELECT *, coalesce(constants ->> 'fading', 'none') AS fading,
           json_array(json_array(1.0::DOUBLE, json_array('none'))) AS unfaded,
           if(fading = 'none', unfaded,
              json_array(json_array(1.0::DOUBLE, json_array(fading, settings -> 'fade')))) AS faded,
           if(fading = 'steps', faded, unfaded) AS for_content,
           (constants ->> 'has_repeats') = 'true' AS has_repeats,
           (constants ->> 'has_content') = 'true' AS has_content
    FROM cfdb_models
)
SELECT model_id, model, "by",
       if(list_has_all(['task', 'content', 'baseline', 'damping', 'predict_k'], json_keys(named)),
          named, json_merge_patch(named, '{"learn": "off"}')::VARCHAR) AS named,
       recipe,
       json_merge_patch(settings, '{"learn": "off", "variety": 0}')::VARCHAR AS settings,
       json_merge_patch(constants, json_object(
           'has_repeats', NULL, 'has_content', NULL,
           'floor_weight', coalesce((settings ->> 'prior')::DOUBLE, 0), 'floor_evidence', faded
       ))::VARCHAR AS constants,
       to_json(list_filter([
           {signal: 'neighbors', part: 0, evidence: faded, reason: 'neighbor',
            open_only: false, in_similar: false},
           {signal: 'own', part: 2, evidence: faded, reason: 'own', open_only: true, in_similar: false},
           {signal: 'content', part: 3, evidence: for_content, reason: 'content',
            open_only: false, in_similar: true},
           {signal: 'content', part: 4, evidence: for_content, reason: 'content',
            open_only: false, in_similar: false}
       ], lambda one: CASE one.signal WHEN 'own' THEN has_repeats WHEN 'content' THEN has_content
                                      ELSE true END))::VARCHAR AS signals,
       '[]' AS weights, neighbors, fingerprint, content_digest, built_at
FROM mixed;
DROP TABLE cfdb_models;
ALTER TABLE cfdb_models_0003 RENAME TO cfdb_models;
