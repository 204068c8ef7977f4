-- A model's row, with the id that is asked about, or an error.
-- `need` is 'any', 'item', 'user' or 'predictions'.
CREATE OR REPLACE MACRO cfdb_model(model_name, need, who) AS TABLE
SELECT m.* REPLACE (
    CASE
        WHEN m.model_id IS NULL THEN error(concat(
            'There is no model ''', cfdb_name, '''. `cfdb refresh` builds one, ',
            'and `cfdb status` lists them.'))
        WHEN need IN ('item', 'user') AND m."by" <> need THEN error(concat(
            'The model ''', cfdb_name, ''' is by ', m."by", ', and this needs one by ', need, '.'))
        WHEN need = 'predictions' AND NOT m.predicts THEN error(concat(
            'The model ''', cfdb_name, ''' predicts no ratings: ',
            if(m.neutral IS NULL, 'the database holds counts',
               m.metric || ' only ranks. Use a model with another metric'), '.'))
        ELSE m.model_id
    END AS model_id),
    cfdb_asked AS id
FROM (SELECT model_name::VARCHAR AS cfdb_name, cfdb_id(who) AS cfdb_asked)
LEFT JOIN main.cfdb_models m ON m.model = cfdb_name;
