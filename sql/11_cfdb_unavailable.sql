-- The items that no list may hold. The empty row supplies `available` where the catalogue lacks it.
CREATE OR REPLACE VIEW cfdb_unavailable AS
SELECT item_id::VARCHAR AS item_id
FROM (FROM main.items UNION ALL BY NAME SELECT true AS available WHERE false)
WHERE NOT available::BOOLEAN;
