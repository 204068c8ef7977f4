-- b(u, i). Under the baseline `mean`, one side's bias is its mean less the global mean.
CREATE OR REPLACE MACRO cfdb_baseline(model_name, user_bias, item_bias) AS
if(cfdb_model(model_name)['baseline'] = 'none', 0, cfdb_model(model_name)['global_mean'])
    + coalesce(user_bias, 0) + coalesce(item_bias, 0);
