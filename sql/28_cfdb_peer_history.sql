-- The histories of the users in a CTE.
-- DuckDB skips row groups in a join only up to 50 keys, so the first hundred go in two halves.
CREATE OR REPLACE MACRO cfdb_histories_of(users_cte) AS TABLE
WITH cfdb_numbered(id, place) AS MATERIALIZED (
         SELECT *, row_number() OVER () FROM query_table(users_cte)
     ),
     cfdb_first AS (SELECT id FROM cfdb_numbered WHERE place <= 50),
     cfdb_second AS (SELECT id FROM cfdb_numbered WHERE place BETWEEN 51 AND 100),
     cfdb_rest AS (SELECT id FROM cfdb_numbered WHERE place > 100)
FROM cfdb_history_of('cfdb_first')
UNION ALL FROM cfdb_history_of('cfdb_second')
UNION ALL FROM cfdb_history_of('cfdb_rest');

-- What a user's stored neighbours have seen.
CREATE OR REPLACE MACRO cfdb_peer_history(model_name, who) AS TABLE
WITH cfdb_peers AS MATERIALIZED (FROM cfdb_neighbors_of(model_name, 'user', who)),
     cfdb_peer_ids AS (SELECT id FROM cfdb_peers)
FROM cfdb_histories_of('cfdb_peer_ids') JOIN cfdb_peers ON id = user_id;
