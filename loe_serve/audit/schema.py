"""The log's tables, as SQL. Each store fills in `{text}`, `{blob}` and `{clustered}` its way."""

import re

FORMAT_VERSION = 1
FORMAT_KEY = "loe_audit_format"

RECORD_COLUMNS = 6
PAYLOAD_COLUMNS = 4

STATEMENTS = (
    "CREATE TABLE meta (name {text} PRIMARY KEY, value {text} NOT NULL)",
    "CREATE TABLE models (digest {text} PRIMARY KEY, file {blob} NOT NULL)",
    "CREATE TABLE records (decision_id {text} PRIMARY KEY, model_digest {text} NOT NULL,"
    " rule_id {text}, request_key {blob}, header {blob} NOT NULL, link {blob} NOT NULL)"
    " {clustered}",
    "CREATE INDEX records_by_rule ON records (rule_id, decision_id) WHERE rule_id IS NOT NULL",
    "CREATE UNIQUE INDEX records_by_request ON records (request_key) WHERE request_key IS NOT NULL",
    "CREATE TABLE payloads (decision_id {text} PRIMARY KEY, subject_key {blob},"
    " salt {blob} NOT NULL, payload {blob} NOT NULL)",
    "CREATE INDEX payloads_by_subject ON payloads (subject_key, decision_id)"
    " WHERE subject_key IS NOT NULL",
    # These two tables are not hashed. Their rows point at erasure, hold and release records in
    # the chain, and verification checks that they agree with those records.
    "CREATE TABLE erasures (decision_id {text} PRIMARY KEY, erased_by {text} NOT NULL) {clustered}",
    "CREATE TABLE holds (decision_id {text} PRIMARY KEY, released_by {text}) {clustered}",
)
DEFINITIONS = {sql.partition(" (")[0].partition(" ON ")[0].split()[-1]: sql for sql in STATEMENTS}
"""Each statement, by the name of the table or index that it creates."""

WRITES = {
    "meta": ("INSERT", "UPDATE"),
    "models": ("INSERT",),
    "records": ("INSERT",),
    "payloads": ("INSERT", "DELETE"),
    "erasures": ("INSERT",),
    "holds": ("INSERT", "UPDATE"),
}
"""The statements by which serving and erasure change each table."""

# In SQLite, an edit by hand can leave text in a BLOB column. The casts turn it into bytes, so that
# verification can report the edit instead of failing on the type.
SELECT_RECORDS = (
    "SELECT decision_id, model_digest, rule_id, request_key, CAST(header AS {blob}),"
    " CAST(link AS {blob}), subject_key, CAST(salt AS {blob}), CAST(payload AS {blob}), erased_by"
    " FROM records LEFT JOIN payloads USING (decision_id) LEFT JOIN erasures USING (decision_id)"
)


def is_same_statement(first: str, second: str) -> bool:
    """Whether two statements differ at most in spacing, quotes and case, as when one is retyped."""
    words = re.compile(r"\w+|[(),]")
    return words.findall(first.lower()) == words.findall(second.lower())
