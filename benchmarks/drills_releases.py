"""The drill that reloads and kills two replicas under load, while a cursor exports their log."""

import signal
from collections import Counter, defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Event
from typing import NamedTuple

from benchmarks.drills_calls import CALLERS, CallHistory
from benchmarks.drills_server import PATIENCE_SECONDS, loan_model, loe_serve, require, wait_until
from loe_serve import Client
from loe_serve.approvals.files import approve
from loe_serve.audit.checkpoints import write_key_pair
from loe_serve.audit.cursor import cursor_file
from loe_serve.audit.filters import Filter
from loe_serve.audit.locations import open_store
from loe_serve.v1.audit_pb2 import RecordHeader

_VERSIONS = 3
"""The models take turns, so that each also comes back as in a rollback."""
_RELOADS_BETWEEN_KILLS = 2
_PAUSE_BETWEEN_EXPORTS_SECONDS = 0.02


class Releases(NamedTuple):
    reloads: int
    decisions: int
    releases: int
    releases_without_end: int
    exports: int
    exported: int
    late: int
    """Records that were older than one already exported. Exporting by time would miss these."""


def release_repeatedly(folder: Path, audit: str, kills: int) -> Releases:
    """Reload two replicas and kill them in turn, then check the releases and the exports."""
    versions = _approved_versions(folder)
    served = folder / "models" / "loans.loe"
    loan_model(versions[0]).save(served)
    history, reloads = CallHistory(), 0
    with ExitStack() as stack:
        replicas = [_Replica(folder, audit, number, history) for number in range(2)]
        for replica in replicas:
            stack.callback(replica.close)
            replica.start()
        with _exporting(audit, folder / "cursor") as exports:
            for kill in range(kills):
                for _ in range(_RELOADS_BETWEEN_KILLS):
                    history.wait_for_answers(6 * CALLERS)
                    reloads += 1
                    model = loan_model(versions[reloads % _VERSIONS])
                    model.save(served)
                    for replica in replicas:
                        replica.server.process.send_signal(signal.SIGHUP)
                    if reloads % _RELOADS_BETWEEN_KILLS:  # The other reload races with the kill.
                        for replica in replicas:
                            replica.wait_for_model(model.digest)
                history.wait_for_answers(kill % CALLERS)
                replicas[kill % 2].stop(signal.SIGKILL)
                replicas[kill % 2].start()
            history.wait_for_answers(6 * CALLERS)
            replicas[0].stop(signal.SIGTERM)
            replicas[1].load.close()
            history.retry_unanswered(replicas[1].server.address)
            replicas[1].stop(signal.SIGTERM)
    decisions = history.check_log(audit)
    with open_store(audit) as store:
        headers = [record.header for record in store.records()]
    releases, without_end = check_releases(headers, kills)
    late = check_exports(exports, [header.decision_id for header in headers])
    return Releases(reloads, decisions, releases, without_end, len(exports), len(headers), late)


def check_releases(headers: list[RecordHeader], kills: int) -> tuple[int, int]:
    """Require each decision to lie within an approved release on its own replica.

    No commit fails in this drill, so a replica has one chain. Going by position in that chain keeps
    the other replica's release, or a killed one's that never ends, from covering for a missing one.
    Returns the number of releases, and of those without an end.
    """
    live: dict[str, dict[str, str]] = defaultdict(dict)
    releases = 0
    for header in sorted(headers, key=lambda header: (header.chain, header.sequence)):
        digests, name = live[header.chain], f"record {header.decision_id}"
        if header.HasField("model_start"):
            approved = {approval.model_digest for approval in header.model_start.approvals}
            require(approved == {header.model_digest}, f"{name} starts an unapproved model")
            digests[header.decision_id] = header.model_digest
            releases += 1
        elif header.HasField("model_end"):
            require(digests.pop(header.model_end.start_id, None), f"{name} ends no release")
        elif header.HasField("outcome"):
            require(header.model_digest in digests.values(), f"{name} is within no release")
    unended = sum(bool(digests) for digests in live.values())
    require(unended == kills, f"{unended} replicas left a release open, after {kills} kills")
    return releases, sum(map(len, live.values()))


def check_exports(exports: list[list[str]], logged: list[str]) -> int:
    """Require the exports to hold each logged ID once, and count those that came late."""
    copies, wanted = Counter(one for export in exports for one in export), Counter(logged)
    require(not wanted - copies, f"the exports miss {list(wanted - copies)[:3]}")
    require(not copies - wanted, f"the exports repeat {list(copies - wanted)[:3]}")
    late, newest = 0, ""
    for export in exports:
        late += sum(one < newest for one in export)
        newest = max([newest, *export])
    return late


class _Replica:
    """A server with its own callers, which can be stopped and started again."""

    def __init__(self, folder: Path, audit: str, number: int, history: CallHistory) -> None:
        self._folder, self._audit, self._history = folder, audit, history
        self._logs = folder / f"replica-{number}"
        self._logs.mkdir()
        self._process, self.load = ExitStack(), ExitStack()

    def start(self) -> None:
        flags = ("--approvers", str(self._folder / "approvers"))
        self.server = self._process.enter_context(
            loe_serve(self._folder / "models", self._audit, self._logs, *flags)
        )
        self.load.enter_context(self._history.under_load(self.server.address))

    def wait_for_model(self, digest: str) -> None:
        with Client(self.server.address) as client:
            wait_until(lambda: client.get_model().digest == digest, "a reload")

    def stop(self, how: signal.Signals) -> None:
        require(self.server.process.poll() is None, "a replica ended by itself")
        self.server.process.send_signal(how)
        self.server.process.wait(PATIENCE_SECONDS)
        self.close()

    def close(self) -> None:
        with self._process:
            self.load.close()


def _approved_versions(folder: Path) -> list[int]:
    """Approve each version of the model, and return the income cuts that make them."""
    for name in ("models", "approvers"):
        (folder / name).mkdir()
    write_key_pair(folder / "risk.key", folder / "approvers" / "risk.pub")
    cuts = [2000 + 500 * version for version in range(_VERSIONS)]
    for cut in cuts:
        loan_model(cut).save(folder / "models" / "loans.loe")
        approve(folder / "models" / "loans.loe", folder / "risk.key", "risk")
    return cuts


@contextmanager
def _exporting(audit: str, cursor_path: Path) -> Iterator[list[list[str]]]:
    """Export again and again, and once more on leaving. Yields the IDs of each export."""
    exports: list[list[str]] = []
    stop = Event()

    def export() -> None:
        with open_store(audit) as store, cursor_file(cursor_path, Filter()) as cursor:
            exports.append([record.header.decision_id for record in cursor.advance(store)])

    def keep_exporting() -> None:
        while not stop.wait(_PAUSE_BETWEEN_EXPORTS_SECONDS):
            export()

    with ThreadPoolExecutor(1) as pool:
        exporter = pool.submit(keep_exporting)
        try:
            yield exports
        finally:
            stop.set()
        exporter.result()
    export()
