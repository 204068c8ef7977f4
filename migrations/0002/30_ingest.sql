-- Items that were in the catalogue and no longer are. They leave every list until they return.
CREATE TABLE cfdb_removed (item_id VARCHAR);

-- The roles of each source's columns, as JSON, for the next load with the same columns.
CREATE TABLE cfdb_columns (target VARCHAR, names VARCHAR[], choices VARCHAR);

-- The rating that means "seen, not rated": one row once a load has said, with NULL for none.
CREATE TABLE cfdb_unrated (rating DOUBLE);
