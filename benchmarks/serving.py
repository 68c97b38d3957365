"""Measures loe-serve, MLServer and an empty grpcio handler under the same load, in one run.

docs/benchmarks-serving.md gives the set-up and the method.
"""

import argparse
import os
import shutil
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import protocol, serving_servers
from benchmarks.serving_load import Measurement, drive, resident_megabytes, stream
from loe_serve import RuleLoEClassifier, ScoreLoEClassifier
from loe_serve.audit.locations import open_store
from loe_serve.audit.replay import Replay
from loe_serve.audit.verification import Verification
from loe_serve.service.runtime.archive import Archive

CALLERS = 32
WARM_UP_CALLS = 10
BATCH_ROWS = 1000
BATCHES_A_ROUND = 5
CODES = [-7, -8, -9]
POLICY = {"bad_label": "Bad", "approve_up_to": 0.35, "decline_from": 0.55}
OURS = "loe-serve, with trace and durable audit"
REASONS = "The same, with a policy and reasons"
WORKERS = "The same, with reasons and `--workers 2`"
SCORECARD = "loe-serve, a scorecard with trace, audit and reasons"
MLSERVER = "MLServer, a 12-leaf tree with none of those"
EMPTY = "Empty grpcio handler"
STREAM = "loe-serve, one stream, with trace and audit"
OUR_BATCH = "loe-serve, 1,000 rows, audited"
THEIR_BATCH = "MLServer, 1,000 rows"


def main() -> None:
    options = _options()
    x, y = protocol.read("heloc")
    rows, batch = (x.sample(n, random_state=0) for n in (CALLERS * options.rounds, BATCH_ROWS))
    with TemporaryDirectory(dir=options.folder, prefix="serving-") as name:
        folder = Path(name).resolve()
        for file, policy in (("plain.loe", None), ("lending.loe", POLICY)):
            learner = RuleLoEClassifier(special_values=CODES, policy=policy, random_state=0)
            learner.fit(x, y).save(folder / file)
        cards = ScoreLoEClassifier(special_values=CODES, policy=POLICY, random_state=0).fit(x, y)
        cards.save(folder / "scorecard.loe")
        ours = {
            OURS: ("plain.loe", 1),
            REASONS: ("lending.loe", 1),
            WORKERS: ("lending.loe", 2),
            SCORECARD: ("scorecard.loe", 1),
        }
        logs = {name: folder / f"audit{number}.db" for number, name in enumerate(ours)}
        with ExitStack() as stack:
            starts = {
                name: serving_servers.loe_serve(folder / file, logs[name], rows, batch, workers)
                for name, (file, workers) in ours.items()
            }
            tree = folder / "tree"
            starts[MLSERVER] = serving_servers.mlserver(options.mlserver, tree, x, y, rows, batch)
            starts[EMPTY] = serving_servers.empty_handler(rows)
            servers = {name: stack.enter_context(start) for name, start in starts.items()}
            results = _measure(servers, options.rounds, options.calls, folder)
            memory = resident_megabytes(servers[OURS].endpoint.process_id)
        unary = len(rows) * (1 + options.calls) + CALLERS * WARM_UP_CALLS + BATCH_ROWS
        further = len(rows) * options.calls + BATCH_ROWS * BATCHES_A_ROUND * options.rounds
        for name, audit in logs.items():
            _check_log(audit, unary + (further if name == OURS else 0))
    _report(results)
    print(f"- Ready in {servers[OURS].ready_seconds:.2f} s.")
    print(f"- {memory:.0f} MB resident at the end.")
    print(f"- {len(learner.rules_)} rules, {CALLERS} callers, {len(rows)} different rows.")
    print(f"- The scorecard reads {len(cards.model_.used)} features.")
    decisions = len(ours) * unary + further
    print(f"- {decisions:,} decisions left as many records, which verify and replay.")


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--mlserver-python",
        dest="mlserver",
        type=lambda text: Path(text).absolute(),
        default=os.environ.get("LOE_MLSERVER_PYTHON"),
        help="the Python of MLServer's environment (default: $LOE_MLSERVER_PYTHON)",
    )
    parser.add_argument("--rounds", type=int, default=5, help="turns that each server takes")
    parser.add_argument("--calls", type=int, default=200, help="calls by each caller in a turn")
    parser.add_argument(
        "--folder", default=".", help="where the audit log is written; not a memory file system"
    )
    options = parser.parse_args()
    if options.mlserver is None:
        parser.error("give --mlserver-python, or set LOE_MLSERVER_PYTHON")
    if not shutil.which("h2load"):
        parser.error("h2load is not installed; Debian has it in nghttp2-client")
    return options


def _measure(
    servers: dict[str, serving_servers.Workload], rounds: int, calls: int, folder: Path
) -> dict[str, Measurement]:
    """Warm each server up, and then load each in turn, with new rows in every round."""
    for server in servers.values():
        drive(server.endpoint, server.exchanges[:CALLERS], WARM_UP_CALLS, folder)
    results: dict[str, Measurement] = defaultdict(Measurement)
    # The machine's speed drifts, and taking turns spreads that evenly over the servers.
    for turn in range(rounds):
        print(f"round {turn + 1} of {rounds}", file=sys.stderr)
        own = slice(turn * CALLERS, (turn + 1) * CALLERS)
        for name, server in servers.items():
            results[name].add(drive(server.endpoint, server.exchanges[own], calls, folder))
        if streamed := servers[OURS].stream:
            results[STREAM].add(stream(streamed.endpoint, streamed.exchanges[own], calls, folder))
        for name, batch in (
            (OUR_BATCH, servers[OURS].batch),
            (THEIR_BATCH, servers[MLSERVER].batch),
        ):
            assert batch
            results[name].add(drive(batch.endpoint, batch.exchanges, BATCHES_A_ROUND, folder))
    return results


def _check_log(audit: Path, calls: int) -> None:
    """Exit unless the log verifies, replays, and holds one decision for each call."""
    with open_store(audit) as store:
        replay = Replay(store.records(), (archive := Archive(store)).outcome, archive.payload)
        if problems := [*Verification(store), *replay]:
            raise SystemExit(f"the audit log is faulty: {problems[0]}")
    if (replay.decisions, replay.refusals) != (calls, 0):
        raise SystemExit(f"{calls} calls left {replay.decisions} decisions in the audit log")


def _report(results: dict[str, Measurement]) -> None:
    """Print the table and the ratios that docs/benchmarks-serving.md shows."""
    print("| Server | Calls/s | CPU µs a call | p50 ms | p99 ms |\n|---|--:|--:|--:|--:|")
    for name, result in results.items():
        # A stream is timed as a whole, so its messages have no latencies to show.
        times = ["" if name == STREAM else f"{result.latency_ms(p):.1f}" for p in (50, 99)]
        print(f"| {name} | {result.rate:,.0f} | {result.cpu_us:,.0f} | {' | '.join(times)} |")
    ours, theirs = results[OURS], results[MLSERVER]
    batch = results[OUR_BATCH].latency_ms(50) / results[THEIR_BATCH].latency_ms(50)
    cost, streaming = ours.cpu_us / results[EMPTY].cpu_us, results[STREAM].rate / theirs.rate
    plain, reasons, workers = (results[own].rate / theirs.rate for own in (OURS, REASONS, WORKERS))
    print(f"\n- Unary calls: {plain:.2f} times MLServer's rate.")
    print(f"- With reasons: {reasons:.2f} times, and {workers:.2f} with two workers.")
    card, rules = results[SCORECARD], results[REASONS]
    print(
        f"- Scorecard with reasons: {card.rate / rules.rate:.2f} times the rate of the rule set "
        f"with reasons, and {card.cpu_us / rules.cpu_us:.2f} times its CPU a call."
    )
    print(f"- CPU a call: {cost:.2f} times the empty handler's.")
    print(f"- Stream: {streaming:.2f} times MLServer's unary rate.")
    print(f"- Batch: {batch:.1f} times MLServer's time.")


if __name__ == "__main__":
    main()
