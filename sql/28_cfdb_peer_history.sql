-- What a user's stored neighbours have seen.
CREATE OR REPLACE MACRO cfdb_peer_history(model_name, who) AS TABLE
WITH peers AS MATERIALIZED (FROM cfdb_neighbors_of(model_name, 'user', who))
-- DuckDB skips row groups in a join only up to 50 keys.
FROM main.history JOIN (FROM peers WHERE rank <= 50) peer ON peer.id = user_id
UNION ALL
FROM main.history JOIN (FROM peers WHERE rank BETWEEN 51 AND 100) peer ON peer.id = user_id
UNION ALL
FROM main.history JOIN (FROM peers WHERE rank > 100) peer ON peer.id = user_id;
