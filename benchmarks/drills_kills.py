"""The drill that kills a server under load, again and again."""

import multiprocessing
import os
import random
import re
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import NamedTuple

from benchmarks.drills_calls import Answer, CallHistory
from benchmarks.drills_senders import as_block, by_grpc, by_http
from benchmarks.drills_server import PATIENCE_SECONDS, require, saved_model
from loe_serve.audit.locations import open_store
from loe_serve.service.processes.process import run_alone
from loe_serve.service.runtime.settings import Settings

_ROUTES = {"gRPC": by_grpc, "HTTP": by_http, "Blocks": as_block}
_MOST_ANSWERS = 100
_LONGEST_DELAY_SECONDS = 0.02


class Kills(NamedTuple):
    """The requests of one route, and the records that they left."""

    answered: int
    retried: int
    committed_unanswered: int
    """Retries that found their decision already in the log."""
    records: int


def kill_repeatedly(folder: Path, audit: str, rounds: int) -> dict[str, Kills]:
    """Kill a server under load, restart it and retry the failed requests, `rounds` times.

    The load mixes gRPC calls, HTTP calls and blocks of columns, which are counted apart.
    Each restart must find the last round's answers in the log. The whole log is checked at the end.
    """
    settings = Settings(models=saved_model(folder), audit=audit, port=0, http_port=0)
    history, chance = CallHistory(list(_ROUTES.values())), random.Random(0)
    committed_unanswered, checked = set[int](), 0
    for kills in range(rounds + 1):
        restart_us = time.time_ns() // 1000
        # The new server opens the log first, so it is the one that recovers from the kill.
        with _forked_server(settings, folder / "server.log") as (process, addresses):
            history.retry_unanswered(*addresses)
            answers = list(history.answers.items())[checked:]
            checked += len(answers)
            times = _record_times([answer for _, answer in answers], audit)
            committed_unanswered.update(
                number
                for (number, _), time_us in zip(answers, times, strict=True)
                if number in history.errors and time_us < restart_us
            )
            if kills < rounds:
                with history.under_load(*addresses):
                    history.wait_for_answers(chance.randint(1, _MOST_ANSWERS))
                    time.sleep(chance.uniform(0, _LONGEST_DELAY_SECONDS))
                    require(process.is_alive(), "the server ended before it was killed")
                    process.kill()
                    history.wait_for_errors(1)
    history.check_log(audit)
    counts = {}
    for route, sender in _ROUTES.items():
        own = {number for number in history.answers if history.sender_of(number) is sender}
        retried = len(own & history.errors.keys())
        records = sum(1 + len(history.further_rows[number]) for number in own)
        counts[route] = Kills(len(own) - retried, retried, len(own & committed_unanswered), records)
    return counts


def _record_times(answers: list[Answer], audit: str) -> list[int]:
    """The time at which each answer's record was written. A missing one raises an AuditError."""
    with open_store(audit) as store:
        return [store.record(answer.decision_id).header.time_us for answer in answers]


@contextmanager
def _forked_server(settings: Settings, errors: Path) -> Iterator[tuple[BaseProcess, list[str]]]:
    """Start a server, yield its process and its gRPC and HTTP addresses, and kill it on leaving.

    Imports are most of the cost of a start, so servers are forked from a process that has done
    them. This process cannot be that one, because a fork is unsafe while gRPC's threads run.
    """
    context = multiprocessing.get_context("forkserver")
    # Each child imports this program's main module again, so preload what that imports too.
    drills = [name for name in sys.modules if name.startswith("benchmarks.")]
    context.set_forkserver_preload(
        [*drills, "loe_serve.audit.postgres", "loe_serve.service.http.server"]
    )
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=_serve, args=(settings, theirs, errors))
    with theirs:
        process.start()
    try:
        line = ""
        with ours, suppress(EOFError):
            line = ours.recv() if ours.poll(PATIENCE_SECONDS) else ""
        require(line, f"the server did not start:\n{errors.read_text()}")
        yield process, [line.partition("listening on ")[2], *re.findall(r"http://(\S+),", line)]
    finally:
        process.kill()
        process.join()


def _serve(settings: Settings, announcements: Connection, errors: Path) -> None:
    with errors.open("w") as file:
        os.dup2(file.fileno(), 2)
    run_alone(settings, announcements.send)
