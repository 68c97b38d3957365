CREATE TABLE meta (name TEXT COLLATE "C" PRIMARY KEY, value TEXT COLLATE "C" NOT NULL);
CREATE TABLE models (digest TEXT COLLATE "C" PRIMARY KEY, file BYTEA NOT NULL);
CREATE TABLE records (decision_id TEXT COLLATE "C" PRIMARY KEY, model_digest TEXT COLLATE "C" NOT NULL, rule_id TEXT COLLATE "C", request_key BYTEA, header BYTEA NOT NULL, link BYTEA NOT NULL);
CREATE INDEX records_by_rule ON records (rule_id, decision_id) WHERE rule_id IS NOT NULL;
CREATE UNIQUE INDEX records_by_request ON records (request_key) WHERE request_key IS NOT NULL;
CREATE TABLE payloads (decision_id TEXT COLLATE "C" PRIMARY KEY, subject_key BYTEA, salt BYTEA NOT NULL, payload BYTEA NOT NULL);
CREATE INDEX payloads_by_subject ON payloads (subject_key, decision_id) WHERE subject_key IS NOT NULL;
CREATE TABLE erasures (decision_id TEXT COLLATE "C" PRIMARY KEY, erased_by TEXT COLLATE "C" NOT NULL);
CREATE TABLE holds (decision_id TEXT COLLATE "C" PRIMARY KEY, released_by TEXT COLLATE "C");
