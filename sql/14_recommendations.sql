-- The lists that `recommend --all --store` wrote, less what is now seen or unavailable.
CREATE OR REPLACE VIEW recommendations AS
SELECT stored.*
FROM main.cfdb_stored stored
-- Unlike an anti join, this passes a filter on user_id to the scan of ratings.
LEFT JOIN main.ratings seen ON seen.user_id = stored.user_id AND seen.item_id = stored.item_id
ANTI JOIN main.cfdb_unavailable gone ON gone.item_id = stored.item_id
WHERE seen.user_id IS NULL;
