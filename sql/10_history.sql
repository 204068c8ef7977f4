-- One row per pair: the total of its counts, or its latest rating.
CREATE OR REPLACE VIEW history AS
SELECT user_id, item_id,
       -- if counts
       sum(coalesce(rating, 1)) AS rating,
       -- end
       -- if ratings
       -- By time, none being earliest, and then by row. One number compares faster than a pair.
       arg_max(rating, coalesce(epoch_us(rated_at), -9e18::BIGINT)::HUGEINT * 1e12::BIGINT + rowid)
           AS rating,
       -- end
       max(rated_at) AS rated_at
FROM main.ratings
GROUP BY user_id, item_id;
