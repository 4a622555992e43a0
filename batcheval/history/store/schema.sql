-- Format 2: the tables that cannot be rebuilt. All others are made from these at a commit.
CREATE SCHEMA _store;

-- The format version, the options, and what was settled about labels, each as JSON.
CREATE TABLE _store.facts (name VARCHAR, value VARCHAR);

-- A log is its decompressed content and the keys from its path. A superseded one stays known.
-- `digest` is its SHA-256. `head` and `marks` are digests of its first kilobyte and first lines.
CREATE TABLE _store.logs (
    log UINTEGER, digest VARCHAR, head VARCHAR, length BIGINT, keys VARCHAR, name VARCHAR,
    marks VARCHAR
);

-- Where logs were last seen. A path is relative if it lies below the history's folder.
CREATE TABLE _store.files (path VARCHAR, keys VARCHAR, size BIGINT, stamp BIGINT, log UINTEGER);

-- What each log holds. `replaced` rows were given up for a correction.
CREATE TABLE _store.holdings (
    log UINTEGER, model VARCHAR, run VARCHAR,
    first_time TIMESTAMP, last_time TIMESTAMP, replaced BOOLEAN
);

-- `arrival` is the number of the commit that first brought the run.
CREATE TABLE _store.states (
    model VARCHAR, run VARCHAR,
    arrival BIGINT, ingested_at TIMESTAMP, stale BOOLEAN, forgotten BOOLEAN
);

CREATE TABLE _store.run_baselines (run VARCHAR, baseline VARCHAR);

-- A checksum of the truth's rows for each run, to tell which runs have new labels.
CREATE TABLE _store.truth_checksums (run VARCHAR, checksum VARCHAR);

-- Counts by log. Slices are further columns, slice_1, slice_2 and so on, in the order of `by`.
CREATE TABLE _store.cells (
    log UINTEGER, model VARCHAR, run VARCHAR, y_true VARCHAR, y_pred VARCHAR,
    n BIGINT, weight DOUBLE, weight_squared DOUBLE, unpredicted BIGINT, listed BIGINT
);

CREATE TABLE _store.pairs (
    log UINTEGER, model VARCHAR, run VARCHAR, baseline VARCHAR,
    y_true VARCHAR, y_pred VARCHAR, y_baseline VARCHAR,
    n BIGINT, weight DOUBLE, weight_squared DOUBLE
);

-- The weight of either side between two scores. Squared weights are null where rows count alike.
CREATE TABLE _store.score_bins (
    log UINTEGER, model VARCHAR, run VARCHAR, class VARCHAR, low DOUBLE, high DOUBLE,
    positive DOUBLE, negative DOUBLE, positive_squared DOUBLE, negative_squared DOUBLE
);

-- Weighted sums by tenth of the range 0 to 1. Bin -1 has no score; bin -2 is outside the range.
CREATE TABLE _store.score_sums (
    log UINTEGER, model VARCHAR, run VARCHAR, class VARCHAR, bin INTEGER,
    n BIGINT, weight DOUBLE, positive DOUBLE, score DOUBLE, log_loss DOUBLE, brier DOUBLE
);

-- Digests of a sample of the ids that a separate truth has labelled, to tell when it drops them.
CREATE TABLE _store.witnesses (log UINTEGER, model VARCHAR, run VARCHAR, digest BIGINT);
