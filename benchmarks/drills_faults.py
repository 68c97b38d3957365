"""The drills that kill a server, interrupt its store or reload its model, each under load."""

import errno
import resource
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.drills_calls import CALLERS, Answer, CallHistory
from benchmarks.drills_server import (
    ServerProcess,
    applicant,
    loan_model,
    loe_serve,
    require,
    saved_model,
    wait_until,
)
from loe_serve import Client
from loe_serve.model.model import Model
from tests.postgres import Postgres

Outage = Callable[[ServerProcess], AbstractContextManager[None]]

_DISK_MB = 32


class Outages(NamedTuple):
    answered: int
    retried: int
    records: int
    slowest_recovery_seconds: float


class Reloads(NamedTuple):
    answered: int
    failed: int
    models_answering: int
    records: int


def interrupt_store(folder: Path, audit: str, outage: Outage, rounds: int) -> Outages:
    """Put one server through `rounds` outages of its store, and require it to recover each time."""
    history, recoveries = CallHistory(), []
    with loe_serve(saved_model(folder), audit, folder) as server:
        for _ in range(rounds):
            with ExitStack() as mend, history.under_load(server.address):
                history.wait_for_answers(50)
                require(server.is_ready(), "the server is not ready before the outage")
                mend.enter_context(outage(server))
                history.wait_for_errors(3 * CALLERS)
                wait_until(lambda: not server.is_ready(), "readiness to drop")
                require(server.is_live(), "liveness dropped with the store")
            mended = time.monotonic()
            # A load balancer sends an unready server no calls, so it must recover without any.
            wait_until(server.is_ready, "readiness to return")
            recoveries.append(time.monotonic() - mended)
            history.retry_unanswered(server.address)
    statuses = set(history.errors.values())
    require(statuses == {"UNAVAILABLE"}, f"callers got {statuses}")
    retried = len(history.errors)
    records = history.check_log(audit)
    return Outages(len(history.answers) - retried, retried, records, max(recoveries))


@contextmanager
def small_disk(mount_point: Path) -> Iterator[bool]:
    """Mount a small tmpfs. Yield False if this user is not allowed to."""
    mount = ["mount", "-t", "tmpfs", "-o", f"size={_DISK_MB}m", "tmpfs", mount_point]
    mounted = subprocess.run(mount, capture_output=True, check=False).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", mount_point], check=True)


@contextmanager
def disk_filled(mount_point: Path) -> Iterator[None]:
    ballast = mount_point / "ballast"
    try:
        ballast.write_bytes(bytes(_DISK_MB << 20))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
    try:
        yield
    finally:
        ballast.unlink()


@contextmanager
def file_size_limited(server: ServerProcess) -> Iterator[None]:
    """Make the server's writes to files fail, as a full disk would. This needs no privilege."""
    usual = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        yield
    finally:
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, usual)


@contextmanager
def postgres_stopped(postgres: Postgres) -> Iterator[None]:
    postgres.stop()
    try:
        yield
    finally:
        postgres.start()


def reload_repeatedly(folder: Path, audit: str, reloads: int) -> Reloads:
    """Reload a server under load with a new model each time, and require that no call fails."""
    served = folder / "models"
    served.mkdir()
    first, *later = models = [loan_model(1000 + 50 * step) for step in range(reloads + 1)]
    first.save(served / "loans.loe")
    history = CallHistory()
    with (
        loe_serve(served, audit, folder) as server,
        Client(server.address) as client,
        history.under_load(server.address),
    ):
        history.wait_for_answers(3 * CALLERS)
        for model in later:
            model.save(served / "loans.loe")
            server.process.send_signal(signal.SIGHUP)
            wait_until(lambda new=model: client.get_model().digest == new.digest, "a reload")
            history.wait_for_answers(3 * CALLERS)
    require(not history.errors, f"calls failed: {history.errors}")
    check_answers(history.answers, models)
    answering = len({answer.model_digest for answer in history.answers.values()})
    require(answering == len(models), f"{answering} of {len(models)} models answered")
    return Reloads(len(history.answers), len(history.errors), answering, history.check_log(audit))


def check_answers(answers: dict[int, Answer], models: list[Model]) -> None:
    """Require each answer to be what the model named by its digest decides."""
    by_digest = {model.digest: model for model in models}
    for number, answer in answers.items():
        require(answer.model_digest in by_digest, f"request {number} names an unknown model")
        model = by_digest[answer.model_digest]
        rule = model.decide(applicant(number)).rule
        require(
            (answer.rule_id, answer.prediction) == (rule.id, model.target.classes[rule.label]),
            f"request {number} got {answer}, but that model fires {rule.id}",
        )
