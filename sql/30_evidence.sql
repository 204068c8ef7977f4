-- e(u, j): how much each of a user's items speaks for its neighbours. kernels/evidence.py is its twin.

-- A user's rows, and after them what a request adds: items as in a cart, or with a value each.
-- A cart's items take the place of their earlier rows.
CREATE OR REPLACE MACRO cfdb_own_events(who, recent_ids, recent_amounts) AS TABLE
WITH cfdb_added AS (
         SELECT cfdb_id(cfdb_given) AS item_id, cfdb_amount AS rating, 1e12::BIGINT + cfdb_place AS position,
                if(cfdb_amount IS NULL, 'cart', 'goal') AS role, 1::DOUBLE AS weight
         FROM (SELECT unnest(recent_ids) AS cfdb_given, unnest(recent_amounts)::DOUBLE AS cfdb_amount,
                      generate_subscripts(recent_ids, 1) AS cfdb_place)
         WHERE cfdb_given IS NOT NULL
     )
SELECT * REPLACE ('' AS user_id) FROM cfdb_rows_of(who)
WHERE role = 'dislike' OR item_id NOT IN (SELECT item_id FROM cfdb_added WHERE role = 'cart')
UNION ALL BY NAME
SELECT *, '' AS user_id, TIMESTAMP '200000-01-01' AS rated_at FROM cfdb_added;

-- The evidence of a pair, before it fades; null where it says nothing.
CREATE OR REPLACE MACRO cfdb_unfaded(model_name, amount, pair_signal) AS
CASE WHEN pair_signal <> 0 THEN pair_signal::DOUBLE
     -- if ratings
     ELSE CASE WHEN amount > cfdb_model_stray_above(model_name) THEN cfdb_model_highest(model_name)
               WHEN amount < cfdb_model_stray_below(model_name) THEN cfdb_model_lowest(model_name)
               ELSE amount
          END - cfdb_model_neutral(model_name)
     -- end
     -- if counts
     WHEN amount > 0 THEN
         CASE cfdb_model_weight(model_name) WHEN 'log' THEN log2(1 + amount) WHEN 'raw' THEN amount ELSE 1 END
     -- end
END;

-- One row per user and item of a CTE of events. Weights are FLOATs, so that contributions are too,
-- and their sum as a DOUBLE is the same in any order. `standing` is 0 for an item that a list may
-- hold, 1 for one that is seen, and 2 for one that never comes back.
CREATE OR REPLACE MACRO cfdb_evidence(model_name, events_cte) AS TABLE
WITH cfdb_timed AS (
         -- A time past the horizon is a mistake. What a request adds is later than any.
         SELECT *, CASE WHEN role = 'cart' THEN 9e18::BIGINT + 1
                        WHEN position >= 1e12::BIGINT THEN 9e18::BIGINT
                        WHEN epoch_us(rated_at) <= cfdb_model_horizon(model_name) THEN epoch_us(rated_at)
                        ELSE -9e18::BIGINT
                   END AS moment
         FROM query_table(events_cte)
     ),
     cfdb_rows_in_any_order AS (SELECT *, NULL::DOUBLE AS faded FROM cfdb_timed),
     cfdb_marked AS (
         SELECT *,
                -- if counts
                role IN ('dislike', 'cart') OR role IN ('goal', 'interest') AND (rating <= 0) IS NOT TRUE
                -- end
                -- if ratings
                role IN ('dislike', 'cart', 'goal', 'interest')
                -- end
                    AS is_step,
                is_step AND (role IN ('goal', 'cart')
                             OR role = 'interest' AND cfdb_model_interest_is_goal(model_name)) AS is_ordered
         FROM cfdb_timed
     ),
     cfdb_starts_of_steps AS (SELECT *, is_step AS is_start, 1 AS share FROM cfdb_marked),
     -- An order is a basket, or failing that the rows of one time.
     cfdb_starts_of_orders AS (
         SELECT * EXCLUDE (order_key), weight AS share,
                is_ordered AND order_key IS DISTINCT FROM
                    lag(order_key) OVER (PARTITION BY user_id, is_ordered ORDER BY moment, position) AS is_start
         FROM (SELECT *, coalesce('basket ' || basket_id, moment::VARCHAR) AS order_key FROM cfdb_marked)
     ),
     cfdb_counted AS (
         SELECT *, sum(is_start::INTEGER) OVER (
                       PARTITION BY user_id ORDER BY moment DESC, position DESC ROWS UNBOUNDED PRECEDING
                   )::DOUBLE - is_start::INTEGER AS back
         FROM query_table('cfdb_starts_of_' || cfdb_model_fading(model_name))
     ),
     cfdb_rows_in_order AS (
         SELECT *, if(is_step AND back <= /* fades until nothing is left */ * cfdb_model_fade(model_name),
                      share * exp(-back / cfdb_model_fade(model_name)), 0) AS faded
         FROM cfdb_counted
     ),
     cfdb_rows AS (
         FROM query_table(if(cfdb_model_fading(model_name) IN ('steps', 'orders'),
                             'cfdb_rows_in_order', 'cfdb_rows_in_any_order'))
     ),
     cfdb_weighed AS (
         SELECT *, cfdb_unfaded(model_name, rating, signal) AS unfaded,
                in_cart AND cfdb_model_fading(model_name) <> 'steps' AS is_fixed
         FROM cfdb_pairs_of('cfdb_rows')
     ),
     cfdb_faded_none AS (SELECT *, unfaded AS weight FROM cfdb_weighed),
     -- Items of one time count each other by half.
     cfdb_faded_items AS (
         SELECT *, unfaded * (1 / (1 + (rank() OVER latest + count(*) OVER latest - 2) / 2
                                       / cfdb_model_fade(model_name))) AS weight
         FROM cfdb_weighed
         WINDOW latest AS (PARTITION BY user_id ORDER BY moment DESC)
     ),
     -- Each row is a step of its own, so its pair says only whether it counts, and which way.
     cfdb_faded_orders AS (
         SELECT *, nullif(faded, 0) * CASE WHEN signal < 0 THEN signal::DOUBLE
                       -- if counts
                       WHEN in_cart OR rating > 0 THEN 1
                       -- end
                       -- if ratings
                       WHEN in_cart OR is_reached OR NOT is_taken THEN 1
                       -- end
                   END AS weight
         FROM cfdb_weighed
     ),
     cfdb_faded_steps AS (SELECT * REPLACE (weight AS unfaded) FROM cfdb_faded_orders)
SELECT user_id, item_id, rating,
       if(is_fixed, 1, weight)::FLOAT AS weight,
       if(is_fixed, 1, unfaded)::FLOAT AS unfaded,
       CASE WHEN signal < 0 THEN 2
            WHEN cfdb_model_seen(model_name) = 'none' THEN is_fixed::INTEGER
            ELSE (cfdb_model_seen(model_name) = 'any' OR is_taken OR in_cart)::INTEGER
       END AS standing
FROM query_table(cfdb_if_suited(model_name, 'any', 'cfdb_faded_' || cfdb_model_fading(model_name)));

-- The evidence of one user, of a cart, or of both.
CREATE OR REPLACE MACRO cfdb_own_evidence(model_name, who, recent_ids, recent_amounts) AS TABLE
WITH cfdb_own_rows AS (FROM cfdb_own_events(who, recent_ids, recent_amounts))
FROM cfdb_evidence(model_name, 'cfdb_own_rows');
