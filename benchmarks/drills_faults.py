"""Kills, outages of the store and reloads, each under load."""

import errno
import random
import resource
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.drills_ledger import CALLERS, Answer, Ledger
from benchmarks.drills_server import (
    Server,
    applicant,
    loan_model,
    loe_serve,
    require,
    saved_model,
    wait_until,
)
from loe_serve.audit.locations import open_store
from loe_serve.client.client import Client
from loe_serve.model.model import Model
from tests.postgres import Postgres

Outage = Callable[[Server], AbstractContextManager[None]]

_DISK_MB = 32


class Kills(NamedTuple):
    answered: int
    retried: int
    committed_unanswered: int
    """Retries that found their decision already in the log."""
    records: int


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


def kill_repeatedly(folder: Path, audit: str, rounds: int) -> Kills:
    model, ledger, chance = saved_model(folder), Ledger(), random.Random(0)
    committed_unanswered = 0
    for kills in range(rounds + 1):
        restart_us = time.time_ns() // 1000
        with loe_serve(model, audit, folder) as server:
            retries = ledger.retry_unanswered(server.address)
            committed_unanswered += _logged_before(restart_us, retries, audit)
            if kills < rounds:
                with ledger.under_load(server.address):
                    ledger.wait_for_answers(chance.randint(20, 300))
                    server.process.kill()
                    ledger.wait_for_errors(1)
    retried = len(ledger.errors)
    records = ledger.check_log(audit)
    return Kills(len(ledger.answers) - retried, retried, committed_unanswered, records)


def _logged_before(time_us: int, answers: list[Answer], audit: str) -> int:
    with open_store(audit) as store:
        return sum(store.record(a.decision_id).header.time_us < time_us for a in answers)


def interrupt_store(folder: Path, audit: str, outage: Outage, rounds: int) -> Outages:
    """One server lives through every outage."""
    ledger, recoveries = Ledger(), []
    with loe_serve(saved_model(folder), audit, folder) as server:
        for _ in range(rounds):
            with ExitStack() as mend, ledger.under_load(server.address):
                ledger.wait_for_answers(50)
                require(server.is_ready(), "the server is not ready before the outage")
                mend.enter_context(outage(server))
                ledger.wait_for_errors(3 * CALLERS)
                wait_until(lambda: not server.is_ready(), "readiness to drop")
                require(server.is_live(), "liveness dropped with the store")
            mended = time.monotonic()
            # With no calls, as behind a load balancer: readiness must return unprompted.
            wait_until(server.is_ready, "readiness to return")
            recoveries.append(time.monotonic() - mended)
            ledger.retry_unanswered(server.address)
    statuses = set(ledger.errors.values())
    require(statuses == {"UNAVAILABLE"}, f"callers got {statuses}")
    retried = len(ledger.errors)
    records = ledger.check_log(audit)
    return Outages(len(ledger.answers) - retried, retried, records, max(recoveries))


@contextmanager
def small_disk(mount_point: Path) -> Iterator[bool]:
    """Mounts a tmpfs. Yields whether this user may."""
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
def file_size_limited(server: Server) -> Iterator[None]:
    """Fails the server's writes to files as a full disk does, and needs no privilege."""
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
    """Every reload brings a model that the server has not seen."""
    served = folder / "models"
    served.mkdir()
    first, *later = models = [loan_model(1000 + 50 * step) for step in range(reloads + 1)]
    first.save(served / "loans.loe")
    ledger = Ledger()
    with (
        loe_serve(served, audit, folder) as server,
        Client(server.address) as client,
        ledger.under_load(server.address),
    ):
        ledger.wait_for_answers(3 * CALLERS)
        for model in later:
            model.save(served / "loans.loe")
            server.process.send_signal(signal.SIGHUP)
            wait_until(lambda new=model: client.get_model().digest == new.digest, "a reload")
            ledger.wait_for_answers(3 * CALLERS)
    require(not ledger.errors, f"calls failed: {ledger.errors}")
    check_answers(ledger.answers, models)
    answering = len({answer.model_digest for answer in ledger.answers.values()})
    require(answering == len(models), f"{answering} of {len(models)} models answered")
    return Reloads(len(ledger.answers), len(ledger.errors), answering, ledger.check_log(audit))


def check_answers(answers: dict[int, Answer], models: list[Model]) -> None:
    by_digest = {model.digest: model for model in models}
    for number, answer in answers.items():
        require(answer.model_digest in by_digest, f"request {number} names an unknown model")
        model = by_digest[answer.model_digest]
        rule = model.decide(applicant(number)).rule
        require(
            (answer.rule_id, answer.prediction) == (rule.id, model.target.classes[rule.label]),
            f"request {number} got {answer}, but that model fires {rule.id}",
        )
