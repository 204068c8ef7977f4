-- The terms of one score, which add up to it. scoring/explain.py is the twin.
-- A contribution is similarity · weight · trend.
CREATE OR REPLACE MACRO cfdb_reasons(model_name, need, who, recent_ids, recent_amounts, wanted) AS TABLE
WITH cfdb_own AS MATERIALIZED (FROM cfdb_own_evidence(model_name, who, recent_ids, recent_amounts)),
     cfdb_peers AS MATERIALIZED (FROM cfdb_peers_of(model_name, who)),
     cfdb_wanted AS (
         SELECT id, code, floor, mass, cfdb_suit(size, size_tilt, recency, recency_tilt) AS suit,
                suit * coalesce(lift, 1) AS trend
         FROM (SELECT cfdb_id(wanted) AS id) LEFT JOIN cfdb_ids_of(model_name, 'item') USING (id),
              cfdb_traits(model_name, 'cfdb_own', 'cfdb_peers')
     ),
     cfdb_terms_by_item AS (
         FROM cfdb_item_terms(model_name, 'cfdb_own') JOIN cfdb_wanted ON candidate = code
     ),
     cfdb_terms_by_user AS (
         FROM cfdb_user_terms(model_name, 'cfdb_own', 'cfdb_peers') JOIN cfdb_wanted ON candidate = id
     )
SELECT neighbor_id, similarity::DOUBLE AS similarity, overlap, rating, weight::DOUBLE AS weight,
       trend * (similarity * weight)::DOUBLE AS contribution, trend,
       cfdb_model_reasons(model_name)[part + 1] AS reason, cfdb_model_signals(model_name)[part + 1] AS signal
FROM query_table(cfdb_if_suited(model_name, need, 'cfdb_terms_by_' || cfdb_model_by(model_name)))
-- A rating that is neither for nor against is still shown.
WHERE weight <> 0 OR rating = cfdb_model_neutral(model_name)
UNION ALL
SELECT NULL, floor, NULL, NULL, mass, mass * floor * suit, suit, 'popular', 'popular'
FROM cfdb_wanted
WHERE mass * floor > 0
ORDER BY contribution DESC, neighbor_id NULLS FIRST, signal, similarity;
