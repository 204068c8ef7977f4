-- The terms of every score: one row per candidate and neighbour. `seen_cte` names cfdb_seen's rows.
-- An item model gives the candidate's code, and a user model its id.
-- Only the CTE that query_table picks is planned and run.
CREATE OR REPLACE MACRO cfdb_evidence(model_name, who, seen_cte) AS TABLE
WITH cfdb_terms_by_user AS (
         SELECT item_id AS candidate, id AS neighbor_id, similarity, overlap, rating,
                cfdb_weight(model_name, rating) AS weight
         FROM cfdb_peer_history(model_name, who)
     ),
     cfdb_weighted AS (
         SELECT known.code, known.id, seen.rating,
                if(seen.in_cart, 1, cfdb_weight(model_name, seen.rating)) AS weight
         FROM query_table(seen_cte) seen
         JOIN cfdb_ids_of(model_name, 'item') known ON known.id = seen.item_id
     ),
     cfdb_terms_by_item AS (
         SELECT if(cfdb_model(model_name)['via'] = 'candidate', owner, neighbor) AS candidate,
                seen.id AS neighbor_id, similarity, overlap, seen.rating, seen.weight
         FROM cfdb_links_of(model_name)
         JOIN cfdb_weighted seen
           ON seen.code = if(cfdb_model(model_name)['via'] = 'candidate', neighbor, owner)
     )
SELECT *, (similarity * weight)::DOUBLE AS contribution
FROM query_table(cfdb_by(model_name, 'cfdb_terms'))
WHERE weight IS NOT NULL;
