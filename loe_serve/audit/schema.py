"""The log's tables, as SQL. Each store fills in `{text}`, `{blob}` and `{clustered}` its way."""

import re

FORMAT_VERSION = 2
FORMAT_KEY = "loe_audit_format"

RECORD_COLUMNS = 6
PAYLOAD_COLUMNS = 4
CHUNK_COLUMNS = 4

_FORMAT_1 = (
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
_FORMAT_2 = (
    # It finds the records of the kinds in `records.INDEXED_KINDS`. `about` is the record that one
    # concerns. No hash covers these rows, so verification compares them with the headers.
    "CREATE TABLE events (decision_id {text} PRIMARY KEY, kind {text} NOT NULL, about {text})"
    " {clustered}",
    "CREATE INDEX events_by_kind ON events (kind, decision_id)",
    "CREATE INDEX events_by_about ON events (about, decision_id) WHERE about IS NOT NULL",
    # What is kept for good of a block's rows. The rest is in `payloads`, under the same ID.
    "CREATE TABLE chunks (decision_id {text} PRIMARY KEY, block_id {text} NOT NULL,"
    " row_count INTEGER NOT NULL, header {blob} NOT NULL)",
)
ADDED_IN = {1: _FORMAT_1, 2: _FORMAT_2}
"""The statements that each format adds to the one before. None changes a row that exists."""

STATEMENTS = (*_FORMAT_1, *_FORMAT_2)

WRITES = {
    "meta": ("INSERT", "UPDATE"),
    "models": ("INSERT",),
    "records": ("INSERT",),
    "payloads": ("INSERT", "DELETE"),
    "erasures": ("INSERT",),
    "holds": ("INSERT", "UPDATE"),
    "events": ("INSERT",),
    "chunks": ("INSERT",),
}
"""The statements by which serving and erasure change each table."""

# In SQLite, an edit by hand can leave text in a BLOB column. The casts turn it into bytes, so that
# verification can report the edit instead of failing on the type.
SELECT_RECORDS = (
    "SELECT decision_id, model_digest, rule_id, request_key, CAST(header AS {blob}),"
    " CAST(link AS {blob}), subject_key, CAST(salt AS {blob}), CAST(payload AS {blob}), erased_by"
    " FROM records LEFT JOIN payloads USING (decision_id) LEFT JOIN erasures USING (decision_id)"
)
SELECT_CHUNKS = (
    "SELECT decision_id, block_id, row_count, CAST(header AS {blob}),"
    " (SELECT CAST(records.header AS {blob}) FROM records WHERE records.decision_id = block_id),"
    " subject_key, CAST(payload AS {blob}) FROM chunks LEFT JOIN payloads USING (decision_id)"
)


def definitions(version: int = FORMAT_VERSION) -> dict[str, str]:
    """The statements of a log of some format, by the name of the table or index that each makes."""
    statements = (sql for added_in in range(1, version + 1) for sql in ADDED_IN[added_in])
    return {sql.partition(" (")[0].partition(" ON ")[0].split()[-1]: sql for sql in statements}


def is_same_statement(first: str, second: str) -> bool:
    """Whether two statements differ at most in spacing, quotes and case, as when one is retyped."""
    words = re.compile(r"\w+|[(),]")
    return words.findall(first.lower()) == words.findall(second.lower())
