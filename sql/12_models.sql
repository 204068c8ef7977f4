-- Each model's settings, with the defaults filled in. A null k or predict_k means all.
CREATE OR REPLACE VIEW models AS
SELECT model, "by", metric, k, min_overlap, shrink, weight, neutral, via, rank_by, baseline,
       damping, predict_k,
       /* a column for each metric parameter */
       neighbors, built_at
FROM main.cfdb_models;
