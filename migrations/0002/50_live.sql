-- `watermark` is the position in the event log up to which events are in `ratings`.
-- `rows_added` is how many rows they have added, less those that they replaced.
CREATE TABLE cfdb_live (watermark BIGINT, rows_added BIGINT);
INSERT INTO cfdb_live VALUES (0, 0);

-- Whose rows the latest writes changed, so that a follower reads only those. Null is everyone.
CREATE TABLE cfdb_changes (serial BIGINT, user_id VARCHAR);
