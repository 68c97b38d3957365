"""Measures loe-serve, MLServer and an empty grpcio handler under the same load, side by side.

docs/benchmarks/speed.md gives the set-up and the method.
"""

import argparse
import os
import sys
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import protocol, serving_servers
from benchmarks.serving_load import Measurement, resident_megabytes
from benchmarks.serving_routes import BATCH_ROWS, CALLERS, Applicants, Route
from loe_serve import RuleLoEClassifier, ScoreLoEClassifier
from loe_serve.audit.locations import open_store
from loe_serve.audit.replay import Replay
from loe_serve.audit.verification import Verification
from loe_serve.service.runtime.archive import Archive

CODES = [-7, -8, -9]
POLICY = {"bad_label": "Bad", "approve_up_to": 0.35, "decline_from": 0.55}
_WARM_UP_CALLS = 10
_BATCHES_A_ROUND = 6

HTTP = "HTTP"
THEIR_HTTP = "MLServer, REST"
UNARY = "gRPC"
WORKERS = "gRPC, `--workers 2`"
SCORECARD = "gRPC, a scorecard"
STREAM = "One stream"
THEIR_UNARY = "MLServer, gRPC"
EMPTY = "Empty grpcio handler"
BARE_COLUMNS = "1,000 rows as columns"
FULL_COLUMNS = "1,000 rows as columns, with subjects and reasons"
CARD_COLUMNS = "The same, a scorecard"
ROW_BATCH = "1,000 rows by `DecideBatch`, with subjects and reasons"
THEIR_BATCH = "MLServer, 1,000 rows"

_RATE_PEERS = {HTTP: THEIR_HTTP} | dict.fromkeys((UNARY, WORKERS, SCORECARD, STREAM), THEIR_UNARY)
_COLUMNS = BARE_COLUMNS, FULL_COLUMNS, CARD_COLUMNS
_BATCHES = (*_COLUMNS, ROW_BATCH, THEIR_BATCH)
# The server that answers each of our routes. Columns have their own, for the size of their logs.
_SERVERS = {HTTP: UNARY, STREAM: UNARY, ROW_BATCH: UNARY}
_SERVERS |= {name: name for name in (UNARY, WORKERS, SCORECARD, *_COLUMNS)}


@dataclass
class Run:
    """What was measured between one start of all the servers and their stop."""

    results: dict[str, Measurement] = field(default_factory=lambda: defaultdict(Measurement))
    decisions: Counter[str] = field(default_factory=Counter)
    """The rows that each of our servers was sent."""
    bytes_a_row: dict[str, float] = field(default_factory=dict)
    ready_seconds: float = 0.0
    resident_mb: float = 0.0


def main() -> None:
    options = _options()
    x, y = protocol.read("heloc")
    applicants = Applicants(x)
    with TemporaryDirectory(dir=options.folder, prefix="serving-") as name:
        folder = Path(name).resolve()
        shared = {"special_values": CODES, "policy": POLICY, "random_state": 0}
        rules = RuleLoEClassifier(**shared).fit(x, y)
        rules.save(folder / "rules.loe")
        cards = ScoreLoEClassifier(**shared).fit(x, y)
        cards.save(folder / "scorecard.loe")
        serving_servers.prepare_mlserver(options.mlserver, folder / "tree", x, y)
        runs = [_run(number, folder, applicants, options) for number in range(options.runs)]
    _report(runs)
    print(f"- {len(rules.rules_)} rules. The scorecard reads {len(cards.model_.used)} features.")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--mlserver-python",
        dest="mlserver",
        type=lambda text: Path(text).absolute(),
        default=os.environ.get("LOE_MLSERVER_PYTHON"),
        help="the Python of MLServer's environment (default: $LOE_MLSERVER_PYTHON)",
    )
    parser.add_argument("--runs", type=int, default=3, help="starts of all the servers")
    parser.add_argument("--rounds", type=int, default=2, help="turns of each route in a run")
    parser.add_argument("--calls", type=int, default=40, help="calls by each caller in a turn")
    parser.add_argument(
        "--folder", default=".", help="where the audit logs are written; not a memory file system"
    )
    options = parser.parse_args()
    if options.mlserver is None:
        parser.error("give --mlserver-python, or set LOE_MLSERVER_PYTHON")
    return options


def _run(number: int, folder: Path, applicants: Applicants, options: argparse.Namespace) -> Run:
    """Start the servers, warm them up, load each route in turn, and check the logs."""
    run = Run()
    names = dict.fromkeys(_SERVERS.values())
    logs = {name: folder / f"audit-{number}-{at}.db" for at, name in enumerate(names)}
    with ExitStack() as stack:
        ours = {}
        for name, log in logs.items():
            model = folder / ("scorecard.loe" if name in (SCORECARD, CARD_COLUMNS) else "rules.loe")
            workers = 2 if name == WORKERS else 1
            ours[name] = stack.enter_context(serving_servers.loe_serve(model, log, workers))
        theirs = stack.enter_context(serving_servers.mlserver(options.mlserver, folder / "tree"))
        routes = _routes(ours, theirs, stack.enter_context(serving_servers.empty_handler()))
        # The machine's speed drifts, and taking turns spreads that evenly over the servers.
        for turn in range(options.rounds + 1):
            print(f"run {number + 1}, round {turn or 'to warm up'}", file=sys.stderr)
            for name, route in routes.items():
                rows = applicants.deal(_rows_in_turn(name, options.calls, is_warm=turn > 0))
                result = route.measure(rows)
                if turn:
                    run.results[name].add(result)
                if name in _SERVERS:
                    run.decisions[_SERVERS[name]] += len(rows)
        run.ready_seconds = ours[UNARY].ready_seconds
        run.resident_mb = resident_megabytes(routes[UNARY].endpoint.process_id)
    for name, log in logs.items():
        size = sum(file.stat().st_size for file in folder.glob(f"{log.name}*"))
        run.bytes_a_row[name] = size / run.decisions[name]
        _check_log(log, run.decisions[name], replays=number == 0)
    return run


def _routes(
    ours: dict[str, serving_servers.LoeServe], theirs: serving_servers.MlServer, empty: Route
) -> dict[str, Route]:
    return {
        HTTP: ours[UNARY].http,
        THEIR_HTTP: theirs.http,
        UNARY: ours[UNARY].unary,
        THEIR_UNARY: theirs.unary,
        STREAM: ours[UNARY].stream,
        WORKERS: ours[WORKERS].unary,
        SCORECARD: ours[SCORECARD].unary,
        EMPTY: empty,
        BARE_COLUMNS: ours[BARE_COLUMNS].bare_columns,
        THEIR_BATCH: theirs.batch,
        FULL_COLUMNS: ours[FULL_COLUMNS].full_columns,
        CARD_COLUMNS: ours[CARD_COLUMNS].full_columns,
        ROW_BATCH: ours[UNARY].row_batch,
    }


def _rows_in_turn(route: str, calls: int, *, is_warm: bool) -> int:
    if route in _BATCHES:
        return BATCH_ROWS * (_BATCHES_A_ROUND if is_warm and route != ROW_BATCH else 1)
    # A stream is quick, so it gets more rows to last about as long.
    return CALLERS * (calls if is_warm else _WARM_UP_CALLS) * (2 if route == STREAM else 1)


def _check_log(audit: Path, rows: int, *, replays: bool) -> None:
    """Exit unless the log verifies and holds one decision for each row, and replays if asked."""
    with open_store(audit) as store:
        problems: list[object] = [*Verification(store)]
        if replays:
            replay = Replay(store.records(), (archive := Archive(store)).outcome, archive.payload)
            problems += replay
            decisions = replay.decisions
        else:
            decisions = sum(record.is_decision for record in store.records())
    if problems:
        raise SystemExit(f"the audit log is faulty: {problems[0]}")
    if decisions != rows:
        raise SystemExit(f"{rows} rows left {decisions} decisions in the audit log")


def _report(runs: list[Run]) -> None:
    """Print the tables that docs/benchmarks/speed.md shows."""
    ratios = {
        f"{name}: rate": (min, [r.results[name].rate / r.results[peer].rate for r in runs])
        for name, peer in _RATE_PEERS.items()
    }
    for name in (*_COLUMNS, ROW_BATCH):
        times = [[r.results[own].latency_ms(50) for own in (name, THEIR_BATCH)] for r in runs]
        ratios[f"{name}: time"] = max, [ours / theirs for ours, theirs in times]
    protocol.print_table(
        "As a multiple of MLServer's",
        ("Route", "Worst run", "Each run"),
        [
            (name, f"{worst(each):.2f}", ", ".join(f"{own:.2f}" for own in each))
            for name, (worst, each) in ratios.items()
        ],
    )
    header = "Route", "Rows/s", "CPU µs a row", "p50 ms", "p99 ms", "Bytes a row on disk"
    protocol.print_table("All runs together", header, [_totals(runs, n) for n in runs[0].results])
    print(f"\n- Ready in {max(run.ready_seconds for run in runs):.2f} s.")
    print(f"- {max(run.resident_mb for run in runs):.0f} MB resident at the end.")
    print(f"- {sum(run.decisions.total() for run in runs):,} rows left as many decisions.")


def _totals(runs: list[Run], name: str) -> tuple[str, ...]:
    total = Measurement()
    for run in runs:
        total.add(run.results[name])
    # A stream is timed as a whole, so its messages have no latencies to show.
    times = ["" if name == STREAM else f"{total.latency_ms(p):.1f}" for p in (50, 99)]
    size = f"{max(r.bytes_a_row[name] for r in runs):,.0f}" if name in runs[0].bytes_a_row else ""
    return name, f"{total.rate:,.0f}", f"{total.cpu_us:,.1f}", *times, size


if __name__ == "__main__":
    main()
