-- The rules and the cut, for a CTE of allowed candidates: id, merit, fill_order, is_new and more.
-- `limits` and `new_places` must be constants. kernels/ranking.py makes the same choices.

-- An item's value in the column that is `place`-th among the limits, or null.
CREATE OR REPLACE MACRO cfdb_group(catalogue_row, limits, place) AS
if(place <= len(map_keys(limits)), catalogue_row[coalesce(map_keys(limits)[place], 'item_id')]::VARCHAR, NULL);

CREATE OR REPLACE MACRO cfdb_cut(candidates_cte, size, limits, new_places) AS TABLE
WITH RECURSIVE
     -- New items choose first, and are shown last.
     cfdb_candidates AS (
         SELECT *, new_places > 0 AND is_new AS takes_new_place FROM query_table(candidates_cte)
     ),

     cfdb_ungrouped AS (SELECT *, NULL::VARCHAR AS grouped_by FROM cfdb_candidates),
     cfdb_grouped AS (
         SELECT cfdb_candidates.*, cfdb_group(items, limits, 1) AS grouped_by
         FROM cfdb_candidates LEFT JOIN main.items ON items.item_id = id
     ),
     cfdb_entrants AS (FROM query_table(if(len(map_keys(limits)) = 0, 'cfdb_ungrouped', 'cfdb_grouped'))),
     cfdb_newcomers AS (
         FROM cfdb_entrants WHERE takes_new_place
         QUALIFY grouped_by IS NULL
              OR row_number() OVER (PARTITION BY grouped_by ORDER BY merit DESC NULLS LAST, id)
                 <= map_values(limits)[1]
         ORDER BY merit DESC NULLS LAST, id
         LIMIT new_places
     ),
     cfdb_with_newcomers AS (
         FROM cfdb_newcomers UNION ALL FROM cfdb_entrants WHERE NOT takes_new_place
     ),
     cfdb_under_no_limit AS (
         FROM query_table(if(new_places > 0, 'cfdb_with_newcomers', 'cfdb_entrants'))
     ),
     cfdb_under_one_limit AS (
         FROM cfdb_under_no_limit
         -- An item with no value is a group of its own.
         QUALIFY row_number() OVER (
                     PARTITION BY grouped_by, if(grouped_by IS NULL, id, NULL)
                     ORDER BY takes_new_place DESC, merit DESC NULLS LAST, fill_order DESC, id
                 ) <= map_values(limits)[1]
     ),

     -- Under several limits one choice affects the next, so items are taken in turn.
     cfdb_queue AS MATERIALIZED (
         SELECT cfdb_candidates.*,
                row_number() OVER (ORDER BY takes_new_place DESC, merit DESC NULLS LAST, fill_order DESC, id)
                    AS turn,
                [if(takes_new_place, 'new', NULL),
                 '1' || cfdb_group(items, limits, 1), '2' || cfdb_group(items, limits, 2),
                 '3' || cfdb_group(items, limits, 3), '4' || cfdb_group(items, limits, 4)] AS groups
         FROM cfdb_candidates LEFT JOIN main.items ON items.item_id = id
     ),
     cfdb_turns(cfdb_count, cfdb_turn, cfdb_taken, cfdb_full) AS (
         SELECT 0, 0::BIGINT, []::VARCHAR[], []::VARCHAR[]
         UNION ALL
         SELECT cfdb_count + 1, turn, cfdb_taken || groups,
                cfdb_full || list_filter(groups, lambda one, place:
                    1 + len(list_filter(cfdb_taken, lambda other: other = one))
                        >= ([new_places] || map_values(limits))[place] AND one IS NOT NULL)
         FROM (
             FROM (FROM cfdb_turns WHERE cfdb_count < size) JOIN cfdb_queue ON turn > cfdb_turn
             WHERE NOT list_has_any(groups, cfdb_full)
             ORDER BY turn
             LIMIT 1
         )
     ),
     cfdb_under_several_limits AS (FROM cfdb_queue SEMI JOIN cfdb_turns ON cfdb_turn = turn),

     cfdb_chosen AS (
         FROM query_table(CASE
             WHEN list_min([1] || map_values(limits)) < 1 OR new_places < 0
                 THEN error('Each number of at_most must be at least 1, and new at least 0.')
             WHEN len(map_keys(limits)) > 4 THEN error('at_most takes up to 4 columns.')
             WHEN len(map_keys(limits)) > 1 THEN 'cfdb_under_several_limits'
             WHEN len(map_keys(limits)) = 1 THEN 'cfdb_under_one_limit'
             ELSE 'cfdb_under_no_limit'
         END)
         ORDER BY takes_new_place DESC, merit DESC NULLS LAST, fill_order DESC, id
         LIMIT size
     )
SELECT row_number() OVER (ORDER BY takes_new_place, merit DESC NULLS LAST, fill_order DESC, id) AS rank, *
FROM cfdb_chosen;

-- `at_most` as a map, however it was left out.
CREATE OR REPLACE MACRO cfdb_limits(given) AS coalesce(given::MAP(VARCHAR, BIGINT), MAP {});
