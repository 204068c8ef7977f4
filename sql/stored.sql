-- The lists that `recommend --all --store` wrote, less what is now seen, unavailable or blocked,
-- and less the pins that have ended.
CREATE OR REPLACE VIEW recommendations AS
WITH cfdb_rows AS (SELECT *, item_id AS id FROM main.cfdb_stored),
     cfdb_holding AS (FROM main.rules WHERE is_active AND with_item IS NULL),
     cfdb_blocks AS (FROM cfdb_holding WHERE kind = 'block'),
     cfdb_blocked AS (FROM cfdb_ruled('cfdb_blocks', 'block')),
     -- A dislike stands until a later goal.
     cfdb_dislikes AS (
         SELECT dislike.user_id, dislike.item_id
         FROM main.cfdb_events dislike
         LEFT JOIN main.cfdb_events goal
           ON goal.user_id = dislike.user_id AND goal.item_id = dislike.item_id AND goal.role = 'goal'
          AND goal.rated_at > coalesce(dislike.rated_at, '-infinity')
         WHERE dislike.role = 'dislike' AND goal.user_id IS NULL
     )
SELECT stored.* EXCLUDE (made_by, seen, placement, id)
FROM cfdb_available('cfdb_rows') stored
-- Unlike anti joins, these pass a filter on user_id to the scan of ratings.
LEFT JOIN main.cfdb_events later
  ON later.user_id = stored.user_id AND later.item_id = stored.item_id
 -- Each side of this comparison reads one table, or DuckDB would try every pair of rows.
 AND CASE WHEN later.role IN ('goal', 'undo') THEN 2 WHEN later.role <> 'ignore' THEN 1 END
     >= CASE stored.seen WHEN 'goals' THEN 2 WHEN 'any' THEN 1 END
LEFT JOIN cfdb_dislikes disliked ON disliked.user_id = stored.user_id AND disliked.item_id = stored.item_id
LEFT JOIN (SELECT DISTINCT item_id FROM cfdb_holding WHERE kind = 'pin') pinned ON pinned.item_id = stored.item_id
-- One join with an OR would try every pair of rows too.
ANTI JOIN (FROM cfdb_blocked WHERE placement IS NULL) everywhere ON everywhere.id = stored.id
ANTI JOIN cfdb_blocked there ON there.id = stored.id AND there.placement = stored.placement
WHERE later.user_id IS NULL AND disliked.user_id IS NULL
  AND (source <> 'pinned' OR pinned.item_id IS NOT NULL);
