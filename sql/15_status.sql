-- A digest of `ratings` that any change alters, plain SQL's too, and no reordering does.
CREATE OR REPLACE VIEW cfdb_fingerprint AS
SELECT concat(count(*), ':', sum(hash(hash(user_id), hash(item_id, rating, rated_at)))) AS digest
FROM main.ratings;

-- One row per model, or one with no model: whether it is stale, and the file's sizes.
CREATE OR REPLACE VIEW status AS
SELECT m.model, m.fingerprint <> (FROM main.cfdb_fingerprint) AS stale, m."by", m.metric, m.k,
       m.neighbors, m.built_at, info.feedback, sizes.*,
       (SELECT count(*) FROM main.items) AS catalogue
FROM main.cfdb_info info
CROSS JOIN (
    SELECT count(*) AS ratings, count(DISTINCT user_id) AS users, count(DISTINCT item_id) AS items
    FROM main.ratings
) sizes
LEFT JOIN main.cfdb_models m ON true
ORDER BY m.model;
