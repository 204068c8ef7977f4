-- The name of a CTE, or an error unless the model exists and meets the need: 'any', by 'item', by
-- 'user', or 'predicts'.
-- Inside query_table, it is raised as the query is planned, even one that would read no rows.
CREATE OR REPLACE MACRO cfdb_if_suited(model_name, need, cte_name) AS
CASE
    WHEN cfdb_model(model_name) IS NULL THEN error(concat(
        'There is no model ''', model_name, '''. `cfdb refresh` builds one, ',
        'and `cfdb status` lists them.'))
    WHEN need = 'predicts' AND NOT cfdb_model(model_name)['predicts'] THEN error(concat(
        'The model ''', model_name, ''' predicts no ratings: ',
        -- if counts
        'the database holds counts.'
        -- end
        -- if ratings
        'its metric only ranks. Use a model with another, such as cosine.'
        -- end
    ))
    WHEN need IN ('item', 'user') AND cfdb_model(model_name)['by'] <> need THEN error(concat(
        'This needs a model by ', need, ', and ''', model_name, ''' is not. ',
        'Build one with `cfdb refresh NAME --by ', need, '`.'))
    ELSE cte_name
END;

-- Of two CTEs named <prefix>_by_item and <prefix>_by_user, the one for this model.
CREATE OR REPLACE MACRO cfdb_by(model_name, prefix) AS
cfdb_if_suited(model_name, 'any', prefix || '_by_' || cfdb_model(model_name)['by']);
