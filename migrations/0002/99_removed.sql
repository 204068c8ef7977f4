CREATE TABLE IF NOT EXISTS cfdb_removed (item_id VARCHAR);
