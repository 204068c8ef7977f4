-- One row per pair: the total of its counts, or its latest rating.
CREATE OR REPLACE VIEW history AS
SELECT user_id, item_id,
       -- if counts
       sum(coalesce(rating, 1)) AS rating,
       -- end
       -- if ratings
       -- No time is earliest, and on a tie the later row wins.
       arg_max(rating, (coalesce(rated_at, '-infinity'), rowid)) AS rating,
       -- end
       max(rated_at) AS rated_at
FROM main.ratings
GROUP BY user_id, item_id;
