-- An id as it is stored: 42, 42.0 and ' 42' all give '42'.
--
-- A macro's argument is pasted into its body, where a column of the same name would capture it.
-- So arguments appear only in a SELECT with no FROM, or over columns that are all named cfdb_…,
-- and tables are written main.…, which a caller's CTE cannot replace.
CREATE OR REPLACE MACRO cfdb_id(given) AS
CASE WHEN typeof(given) = 'VARCHAR' THEN nfc_normalize(trim(given::VARCHAR))
     ELSE regexp_replace(given::VARCHAR, '\.0+$', '') END;
