-- What a user has seen, or what a cart holds. The other argument is null.
CREATE OR REPLACE MACRO cfdb_seen(who, cart) AS TABLE
SELECT cfdb_item AS item_id, cfdb_rating AS rating, false AS in_cart
FROM main.history cfdb_history(cfdb_user, cfdb_item, cfdb_rating, cfdb_time)
WHERE cfdb_user = cfdb_id(who)
UNION ALL
SELECT DISTINCT id, NULL, true FROM cfdb_id_list(cart) WHERE id IS NOT NULL;
