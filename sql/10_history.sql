-- One row per pair: the total of its counts, or its latest rating.
CREATE OR REPLACE VIEW history AS
SELECT user_id, item_id,
       -- if counts
       sum(coalesce(rating, 1)) AS rating,
       -- end
       -- if ratings
       arg_max(rating, epoch_us(coalesce(rated_at, TIMESTAMP '0001-01-01'))::HUGEINT * 1099511627776
                       + rowid) AS rating,
       -- end
       max(rated_at) AS rated_at
FROM main.ratings
GROUP BY user_id, item_id;
