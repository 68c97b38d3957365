"""Records the decisions on a user's file in the audit log, as the service records a batch."""

import asyncio
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from loe_serve.audit.attribution import attribution
from loe_serve.audit.chunks import row_ids
from loe_serve.audit.locations import open_store
from loe_serve.audit.writer import Writer
from loe_serve.errors import DataError
from loe_serve.lending.reasons.rankings import finish
from loe_serve.lending.reasons.table import ReasonTable
from loe_serve.model.columns import Column
from loe_serve.model.model import Model
from loe_serve.service.runtime.answers import ServedModel
from loe_serve.service.runtime.column_block import decide_block
from loe_serve.service.runtime.column_inputs import (
    Coded,
    ColumnBatch,
    FaultyRowError,
    checked_subjects,
)
from loe_serve.service.runtime.limits import MAX_TEXT_CHARACTERS
from loe_serve.service.runtime.pending import Call
from loe_serve.service.runtime.releasing import ReleaseRecorder
from loe_serve.service.runtime.wire import value_message
from loe_serve.v1.audit_pb2 import RecordHeader


@dataclass(frozen=True)
class AuditSettings:
    """Where and how to record the decisions on a file."""

    log: str
    """A SQLite file or a postgresql:// URL."""
    model_file: Path
    """The file that the model was read from. The log names the model after it, as a server does."""
    subject: str | None = None
    """The column that holds each row's subject."""


class Recorder:
    """Decides the rows of a file a block at a time, and makes each block durable."""

    def __init__(self, served: ServedModel, writer: Writer) -> None:
        self._call = Call(served.name, served, False, "")
        self._writer = writer
        self._operator = RecordHeader(operator=attribution()).SerializeToString()
        self._rows = 0

    def record(
        self, inputs: Mapping[str, Column], subjects: Column | None, rows: int
    ) -> tuple[ReasonTable | None, list[str]]:
        """Decide and record one or more rows. Return any reasons, and the decision IDs."""
        columns = {n: _coded(own) if own.dtype == object else own for n, own in inputs.items()}
        try:
            texts = [] if subjects is None else checked_subjects([own or "" for own in subjects])
            batch = ColumnBatch(columns, texts, rows)
            steps = decide_block(self._call, batch, "", MAX_TEXT_CHARACTERS, with_reasons=True)
            block = finish(steps)
        except FaultyRowError as error:
            raise DataError(f"data row {self._rows + error.row + 1:,}: {error.cause}") from None
        event = block.entry.event
        event = event._replace(header_part=event.header_part + self._operator)
        (first_id,) = self._writer.append([block.entry._replace(event=event)])
        assert isinstance(first_id, str)  # only a request ID can give another receipt
        self._rows += rows
        return block.parts[0].answers.reasons, row_ids(first_id, rows)


@contextmanager
def recording(model: Model, settings: AuditSettings) -> Iterator[Recorder]:
    """Archive the model and record the start of its release. On leaving, record the end."""
    served = ServedModel(settings.model_file.stem, model)
    releases = ReleaseRecorder(settings.model_file)
    with open_store(settings.log, write=True) as store:
        writer = Writer(store)
        store.archive(model)
        releases.start_first(writer, {served: ()})
        try:
            yield Recorder(served, writer)
        finally:
            asyncio.run(releases.end_all(writer))


def _coded(texts: Column) -> Coded:
    positions: dict[str | None, int] = {}
    codes = [positions.setdefault(text, len(positions)) for text in texts.tolist()]
    return Coded([*map(value_message, positions)], np.array(codes, np.intp))
