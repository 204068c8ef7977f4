-- The role of an event type, or null for one that is not known.
CREATE OR REPLACE MACRO cfdb_role_of(event_name) AS
coalesce(
    if(event_name IS NULL, 'goal', NULL),
    (SELECT role FROM main.event_types declared(cfdb_name) WHERE cfdb_name = event_name),
    (SELECT any_value(role) FROM main.cfdb_known_events known(cfdb_name)
     WHERE letters = cfdb_letters(event_name))
);

CREATE OR REPLACE VIEW cfdb_stored_types AS
SELECT event, count(*) AS events, cfdb_role_of(event) AS role
FROM main.ratings WHERE event IS NOT NULL GROUP BY event;

-- The event types that have no role, and are ignored.
CREATE OR REPLACE VIEW cfdb_unknown_types AS
SELECT event, events FROM main.cfdb_stored_types WHERE role IS NULL;

CREATE OR REPLACE VIEW cfdb_unignored AS
FROM main.ratings
ANTI JOIN (FROM main.cfdb_stored_types WHERE coalesce(role, 'ignore') = 'ignore') USING (event);

-- A digest of the rows that count and of their types. Any change alters it, plain SQL's too, and
-- no reordering does. It begins with the number of those rows. One scan also gives their sizes.
CREATE OR REPLACE VIEW cfdb_fingerprint AS
SELECT concat(
    count(*), ':', sum(hash(hash(user_id), hash(item_id, rating, rated_at))),
    ':' || sum(CASE WHEN event IS NOT NULL OR basket_id IS NOT NULL
                    THEN hash(hash(user_id, event), hash(item_id, rated_at, basket_id)) END),
    (SELECT ':' || sum(hash(hash(event), hash(role, weight)))
     FROM main.event_types WHERE role <> 'ignore')
) AS digest, count(DISTINCT user_id) AS users, count(DISTINCT item_id) AS items
FROM main.cfdb_unignored;

-- The same for some columns of the catalogue; null for none.
CREATE OR REPLACE MACRO cfdb_content_digest(names) AS (
    SELECT sum(hash(hash(item_id), *COLUMNS(lambda c: c = 'item_id' OR list_contains(names, c))))::VARCHAR
    FROM main.items WHERE len(names) > 0
);

CREATE OR REPLACE VIEW cfdb_content_staleness AS
SELECT model, fingerprint,
       content_digest IS DISTINCT FROM CASE model WHEN NULL THEN NULL::VARCHAR
           -- for each model
           -- if described_by
           WHEN /* name */ THEN cfdb_content_digest(/* described_by */)
           -- end
           -- end
       END AS stale
FROM main.cfdb_models;

CREATE OR REPLACE VIEW cfdb_staleness AS
SELECT model, stale OR fingerprint <> digest AS stale, users, items
FROM main.cfdb_fingerprint LEFT JOIN main.cfdb_content_staleness ON true;

-- One row per model, or one with no model: whether it is stale, and the file's sizes.
CREATE OR REPLACE VIEW status AS
SELECT m.model, stale,
       m."by", cfdb_model_metric(m.model) AS metric, cfdb_model_k(m.model) AS k,
       m.neighbors, m.built_at, info.feedback,
       (SELECT count(*) FROM main.ratings) AS ratings, users, items,
       (SELECT count(*) FROM main.items) AS catalogue,
       cfdb_model_task(m.model) AS task,
       (SELECT count(*) FROM main.cfdb_removed) AS removed,
       (SELECT string_agg(event, ', ' ORDER BY event) FROM main.cfdb_unknown_types) AS unknown_events,
       (SELECT count(*) FROM main.cfdb_left_out) AS left_out
FROM main.cfdb_info info, main.cfdb_staleness LEFT JOIN main.cfdb_models m USING (model)
ORDER BY m.model;
