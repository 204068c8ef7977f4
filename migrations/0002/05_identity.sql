-- `identity` ties published copies and the log of live events to their database.
-- `queries_digest` says which version of sql/ the views and macros came from.
ALTER TABLE cfdb_info ADD COLUMN identity VARCHAR;
ALTER TABLE cfdb_info ADD COLUMN queries_digest VARCHAR;
UPDATE cfdb_info SET identity = uuid();

-- A row for each forgotten user, with a salted hash of the id. It is never published.
CREATE TABLE cfdb_erased (salt VARCHAR, marker VARCHAR, erased_at TIMESTAMP);
