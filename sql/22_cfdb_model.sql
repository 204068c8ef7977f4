-- A model's settings as a constant, or null, so that a query is planned for that model alone.
CREATE OR REPLACE MACRO cfdb_model(model_name) AS
CASE
    /* a branch for each model */
    WHEN true THEN NULL::VARCHAR
END::STRUCT(
    model_id INTEGER, "by" VARCHAR, weight VARCHAR, neutral DOUBLE, via VARCHAR, rank_by VARCHAR,
    baseline VARCHAR, damping DOUBLE, predict_k BIGINT, predicts BOOLEAN, global_mean DOUBLE,
    lowest DOUBLE, highest DOUBLE
);
