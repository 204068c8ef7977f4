-- Format 0001. A new file starts here, and later revisions take it on.

CREATE TABLE cfdb_info (feedback VARCHAR, erasures BIGINT, is_copy BOOLEAN);
INSERT INTO cfdb_info VALUES (NULL, 0, false);

-- No key or index: one would triple a load's time, and sorted rows prune scans as well.
-- Naming each compression spares a load the trial of all the others.
CREATE TABLE ratings (
    user_id VARCHAR NOT NULL USING COMPRESSION dictionary,
    item_id VARCHAR NOT NULL USING COMPRESSION dictionary,
    rating DOUBLE CHECK (abs(rating) <= 1e15) USING COMPRESSION alp,
    rated_at TIMESTAMP DEFAULT make_timestamp(epoch_us(now())) USING COMPRESSION bitpacking
);

CREATE TABLE items (item_id VARCHAR, title VARCHAR);

-- `named` is the JSON of the settings that a user chose; the columns have the defaults filled in.
CREATE TABLE cfdb_models (
    model_id INTEGER, model VARCHAR, "by" VARCHAR, metric VARCHAR, k BIGINT, min_overlap BIGINT,
    shrink DOUBLE, weight VARCHAR, neutral DOUBLE, via VARCHAR, rank_by VARCHAR, baseline VARCHAR,
    damping DOUBLE, predict_k BIGINT, parameters MAP(VARCHAR, DOUBLE), named VARCHAR,
    predicts BOOLEAN, global_mean DOUBLE, lowest DOUBLE, highest DOUBLE, neighbors BIGINT,
    fingerprint VARCHAR, built_at TIMESTAMP
);

-- Each model numbers its ids, of the kinds 'item' and 'user', in text order.
CREATE TABLE cfdb_ids (
    model_id INTEGER, kind VARCHAR, code INTEGER, id VARCHAR, seen_by INTEGER, bias DOUBLE
);

-- Compressing similarities would save a tenth of the space, and double the time of a scan.
CREATE TABLE cfdb_links (
    model_id INTEGER, owner INTEGER, neighbor INTEGER, rank INTEGER,
    similarity FLOAT USING COMPRESSION uncompressed, overlap INTEGER
);

CREATE TABLE cfdb_stored (
    model VARCHAR, user_id VARCHAR, rank BIGINT, item_id VARCHAR, score DOUBLE, source VARCHAR,
    stored_at TIMESTAMP
);
