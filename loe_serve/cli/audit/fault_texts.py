"""Describes each fault that verification finds in one line of text."""

from typing import assert_never

from loe_serve.audit import faults
from loe_serve.audit.faults import Damage, LogFault, RetentionConflict, SchemaChange

_OF_WHOLE_LOG = (faults.ShortenedChain, faults.WrongSchema, faults.DamagedFile)
_DAMAGE = {
    Damage.UNREADABLE_HEADER: "its header is unreadable",
    Damage.BROKEN_LINK: "its link does not follow from its header and the link before",
    Damage.MISSING_PAYLOAD: "its payload is missing",
    Damage.WRONG_SALT_LENGTH: "its salt has the wrong length",
    Damage.ALTERED_PAYLOAD: "its payload does not match the commitment in its header",
    Damage.UNREADABLE_PAYLOAD: "its payload is unreadable",
    Damage.WRONG_SUBJECT_KEY: "its subject_key column differs from its payload",
    Damage.ORPHANED_PAYLOAD: "it is missing, and its payload remains",
    Damage.UNLISTED_HOLD: "its hold is missing from the holds table",
    Damage.FALSE_HOLD: "the holds table lists it, but no such record places a hold",
    Damage.ORPHANED_ERASURE_MARK: "it is missing, and the erasures table lists it",
    Damage.UNLISTED_EVENT: "it is missing from the events table",
    Damage.FALSE_EVENT: "the events table lists it, but it is missing or says something else",
    Damage.MISSING_CHUNK: "the chunk of its block that starts with it is missing",
    Damage.ALTERED_CHUNK: "the chunk that starts with it does not match its block's record",
    Damage.STRAY_CHUNK: "the chunk that starts with it belongs to no block",
}
_SCHEMA_CHANGES = {
    SchemaChange.MISSING: "the table or index {} is missing",
    SchemaChange.ALTERED: "the table or index {} has another definition, or is not usable",
    SchemaChange.UNLOGGED: "the table {} is unlogged, so a crash would empty it",
    SchemaChange.HIDES_ROWS: "the table {} has row-level security, which can hide rows",
    SchemaChange.INTERCEPTS_WRITES: "the trigger or rule {} can change what is written or erased",
}
_CONFLICTS = {
    RetentionConflict.FALSE_ERASURE: "it is marked as erased, but no erasure {} lists it",
    RetentionConflict.PAYLOAD_AFTER_ERASURE: "it was erased by {}, but has a payload",
    RetentionConflict.UNMARKED_ERASURE: (
        "it erased record {}, which is missing or not marked as erased"
    ),
    RetentionConflict.FALSE_RELEASE: "it is marked as released, but no release {} names it",
    RetentionConflict.UNMARKED_RELEASE: "the holds table does not show it releasing {}",
}


def fault_line(fault: LogFault) -> str:
    """Say what is wrong, after the ID of the record if the fault shows at one."""
    if isinstance(fault, _OF_WHOLE_LOG) or not fault.decision_id:
        return _description(fault)
    return f"record {fault.decision_id}: {_description(fault)}"


def _description(fault: LogFault) -> str:
    match fault:
        case faults.DamagedRecord(damage=damage):
            return _DAMAGE[damage]
        case faults.WrongColumn(column=column):
            return f"its {column} column differs from its header"
        case faults.RetentionMismatch(conflict=conflict, other_id=other_id):
            return _CONFLICTS[conflict].format(other_id)
        case faults.ChainGap(chain=chain, first=first, last=last):
            return f"chain {chain} lacks {_numbers(first, last)} before it"
        case faults.OutOfOrder(chain=chain, sequence=sequence, previous=previous):
            return f"it is number {sequence} of chain {chain}, but follows number {previous}"
        case faults.RewrittenChain(chain=chain):
            return f"its link is not the checkpoint's: chain {chain} was rewritten here or earlier"
        case faults.ShortenedChain(chain=chain, length=length, signed_length=signed_length):
            if not length:
                return f"chain {chain} is in the checkpoint, and not in the log"
            return f"chain {chain} is cut short: it lacks {_numbers(length + 1, signed_length)}"
        case faults.UnusableModel(error=error):
            return error
        case faults.WrongSchema(name=name, change=change):
            return _SCHEMA_CHANGES[change].format(name)
        case faults.DamagedFile(finding=finding):
            return f"the file is damaged: {finding}"
        case faults.UnindexedRecord(index=index):
            return f"the index {index} does not find it"
        case _:
            assert_never(fault)


def _numbers(first: int, last: int) -> str:
    return f"number {first}" if first == last else f"numbers {first} to {last}"
