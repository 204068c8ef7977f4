-- The lists that `recommend --all --store` wrote, less what is now seen or unavailable.
CREATE OR REPLACE VIEW recommendations AS
SELECT stored.*
FROM main.cfdb_stored stored
ANTI JOIN main.ratings seen ON seen.user_id = stored.user_id AND seen.item_id = stored.item_id
ANTI JOIN main.cfdb_unavailable gone ON gone.item_id = stored.item_id;
