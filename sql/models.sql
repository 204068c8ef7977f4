-- Each setting of a model is a constant, such as cfdb_model_via(model_name), so that a query is
-- planned for that model alone. store/macros.py writes one such macro for each that sql/ calls.
/* a macro for each constant */

-- Each model's settings, with the defaults filled in. A null k or predict_k means all.
CREATE OR REPLACE VIEW models AS
SELECT model, /* a column for each setting */, neighbors, built_at
FROM main.cfdb_models;

-- The name of a CTE, or an error unless the model exists and meets the need: 'any', by 'item', by
-- 'user', or 'predicts'. Only the CTE that query_table is given gets planned and run. Inside it,
-- the error is raised as the query is planned, even one that would read no rows.
CREATE OR REPLACE MACRO cfdb_if_suited(model_name, need, cte_name) AS
CASE
    WHEN cfdb_model_id(model_name) IS NULL THEN error(concat(
        'There is no model ''', model_name, '''. `cfdb refresh` builds one, ',
        'and `cfdb status` lists them.'))
    WHEN need = 'predicts' AND NOT cfdb_model_predicts(model_name) THEN error(concat(
        'The model ''', model_name, ''' predicts no ratings: ',
        -- if counts
        'the database holds counts.'
        -- else
        'its metric only ranks. Use a model with another, such as cosine.'
        -- end
    ))
    WHEN need IN ('item', 'user') AND cfdb_model_by(model_name) <> need THEN error(concat(
        'This needs a model by ', need, ', and ''', model_name, ''' is not. ',
        'Build one with `cfdb refresh NAME --by ', need, '`.'))
    ELSE cte_name
END;

-- Of the CTEs that a macro has for each model, the one for this model.
CREATE OR REPLACE MACRO cfdb_of_model(model_name) AS
cfdb_if_suited(model_name, 'any', 'cfdb_of_model_' || cfdb_model_id(model_name));

-- Of two CTEs named <prefix>_by_item and <prefix>_by_user, the one for this model.
CREATE OR REPLACE MACRO cfdb_by(model_name, prefix) AS
cfdb_if_suited(model_name, 'any', prefix || '_by_' || cfdb_model_by(model_name));

-- One model's rows. `id_kind` is 'item' or 'user'.
CREATE OR REPLACE MACRO cfdb_ids_of(model_name, id_kind) AS TABLE
SELECT code, id, bias, lift, hot, floor, is_new, size_tilt, recency_tilt FROM main.cfdb_ids
WHERE model_id = cfdb_model_id(model_name) AND kind = id_kind;

CREATE OR REPLACE MACRO cfdb_code_of(model_name, id_kind, given_id) AS TABLE
SELECT cfdb_code AS code
FROM (SELECT code AS cfdb_code, id AS cfdb_text FROM cfdb_ids_of(model_name, id_kind))
WHERE cfdb_text = cfdb_id(given_id);

-- The table of a model's metric. Where scores read the candidate's list, it is stored backwards.
CREATE OR REPLACE MACRO cfdb_links_of(model_name) AS TABLE
SELECT if(cfdb_model_reads_backwards(model_name), target, source) AS owner,
       if(cfdb_model_reads_backwards(model_name), source, target) AS neighbor,
       rank, similarity, overlap
FROM main.cfdb_links WHERE model_id = cfdb_model_id(model_name) AND part = 0;

-- A user's stored neighbours.
CREATE OR REPLACE MACRO cfdb_peers_of(model_name, who) AS TABLE
SELECT peer.id, link.similarity, link.overlap
FROM cfdb_code_of(model_name, 'user', who) cfdb_owner(cfdb_code)
JOIN cfdb_links_of(model_name) link ON link.owner = cfdb_code
JOIN cfdb_ids_of(model_name, 'user') peer ON peer.code = link.neighbor;
