-- b(u, i). Under the baseline `mean`, one side's bias is its mean less the global mean.
CREATE OR REPLACE MACRO cfdb_baseline(settings, user_bias, item_bias) AS
if(settings['baseline'] = 'none', 0, settings['global_mean'])
    + coalesce(user_bias, 0) + coalesce(item_bias, 0);
