-- The terms of predictions: one row per pair and neighbour that has a rating.
-- `pairs_cte` names distinct pairs of user_id and item_id, each with a number, `pair`.
-- A pair's `owner` is the id whose neighbours are stored, and its `other` is the remaining one.
CREATE OR REPLACE MACRO cfdb_prediction_terms(model_name, pairs_cte) AS TABLE
WITH cfdb_sides AS (
         SELECT pair,
                if(cfdb_model(model_name)['by'] = 'item', item_id, user_id) AS owner_id,
                if(cfdb_model(model_name)['by'] = 'item', user_id, item_id) AS other_id
         FROM query_table(pairs_cte)
     ),
     cfdb_owned AS MATERIALIZED (
         SELECT pair, known.code AS owner, other_id, dense_rank() OVER (ORDER BY other_id) AS other
         FROM cfdb_sides
         JOIN cfdb_ids_of(model_name, cfdb_model(model_name)['by']) known ON known.id = owner_id
     ),
     cfdb_others AS MATERIALIZED (SELECT DISTINCT other_id, other FROM cfdb_owned),
     cfdb_askers AS (SELECT other_id FROM cfdb_others),
     cfdb_rated_by_item AS (
         SELECT other, item_id AS neighbor_id, user_id, item_id, rating
         FROM cfdb_history_of('cfdb_askers') JOIN cfdb_others ON other_id = user_id
     ),
     cfdb_raters AS (
         SELECT id FROM cfdb_ids_of(model_name, 'user')
         WHERE code IN (
             SELECT neighbor FROM cfdb_links_of(model_name) SEMI JOIN cfdb_owned USING (owner)
         )
     ),
     cfdb_rated_by_user AS (
         SELECT other, user_id AS neighbor_id, user_id, item_id, rating
         FROM cfdb_histories_of('cfdb_raters') JOIN cfdb_others ON other_id = item_id
     ),
     cfdb_rated AS MATERIALIZED (
         SELECT other, neighbor_id, rating,
                if(cfdb_model(model_name)['by'] = 'item', items.code, users.code) AS neighbor,
                rating - cfdb_baseline(model_name, users.bias, items.bias) AS residual
         FROM query_table(cfdb_by(model_name, 'cfdb_rated')) seen
         LEFT JOIN cfdb_ids_of(model_name, 'user') users ON users.id = seen.user_id
         LEFT JOIN cfdb_ids_of(model_name, 'item') items ON items.id = seen.item_id
         WHERE rating IS NOT NULL
     ),
     cfdb_every_term AS (
         SELECT pair, neighbor_id, rank, similarity::DOUBLE AS similarity, overlap, rating, residual
         FROM cfdb_owned
         -- As an outer join it stays first; the planner would pair whole histories instead.
         LEFT JOIN cfdb_links_of(model_name) USING (owner)
         JOIN cfdb_rated USING (other, neighbor)
     ),
     cfdb_nearest_terms AS (
         FROM cfdb_every_term
         QUALIFY row_number() OVER (PARTITION BY pair ORDER BY rank)
                 <= cfdb_model(model_name)['predict_k']
     )
FROM query_table(cfdb_if_suited(
    model_name, 'predicts',
    if(cfdb_model(model_name)['predict_k'] IS NULL, 'cfdb_every_term', 'cfdb_nearest_terms')
));
