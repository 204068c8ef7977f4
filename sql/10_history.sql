-- The value of a pair, over its rows: the total of its counts, or its latest rating.
CREATE OR REPLACE MACRO cfdb_value(amount, moment, row_number) AS
-- if counts
sum(coalesce(amount, 1));
-- end
-- if ratings
-- By time, none being earliest, and then by row. One number compares faster than a pair.
arg_max(amount, coalesce(epoch_us(moment), -9e18::BIGINT)::HUGEINT * 1e12::BIGINT + row_number);
-- end

-- One row per pair.
CREATE OR REPLACE VIEW history AS
SELECT user_id, item_id, cfdb_value(rating, rated_at, rowid) AS rating, max(rated_at) AS rated_at
FROM main.ratings
GROUP BY user_id, item_id;

-- The same for the users in a CTE. A join with the view would group every user's rows first.
CREATE OR REPLACE MACRO cfdb_history_of(users_cte) AS TABLE
SELECT user_id, item_id, cfdb_value(rating, rated_at, rowid) AS rating
FROM main.ratings
WHERE user_id IN (FROM query_table(users_cte))
GROUP BY user_id, item_id;
