-- A list of ids as rows.
CREATE OR REPLACE MACRO cfdb_id_list(given_list) AS TABLE
SELECT cfdb_id(cfdb_given) AS id FROM (SELECT unnest(given_list) AS cfdb_given);
