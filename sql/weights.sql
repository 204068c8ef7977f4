-- What each model has learnt, in the order that it is best read in. `part` is fit, signal, recency,
-- item or user, and shares add up to 1 within a part. `weight` is the power of a feature.
CREATE OR REPLACE VIEW weights AS
SELECT model, unnest(from_json(weights, '[{
           "part": "VARCHAR", "name": "VARCHAR", "share": "DOUBLE", "weight": "DOUBLE",
           "meaning": "VARCHAR"
       }]'), recursive := true)
FROM main.cfdb_models;
