"""loe-serve, MLServer and an empty grpcio handler under the same load, in one run.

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
from loe_serve import RuleLoEClassifier
from loe_serve.audit.locations import open_store
from loe_serve.audit.replay import Replay
from loe_serve.audit.verification import Verification
from loe_serve.service.archive import Archive

CALLERS = 32
WARM_UP_CALLS = 10
BATCH_ROWS = 1000
BATCHES_A_ROUND = 5
POLICY = {"bad_label": "Bad", "approve_up_to": 0.35, "decline_from": 0.55}
OURS = "loe-serve: trace, reasons and durable audit"
MLSERVER = "MLServer: 12-leaf tree, none of those"
EMPTY = "Empty grpcio handler"
STREAM = "loe-serve: the same on one stream"
OUR_BATCH = "loe-serve: 1,000 rows, reasons and audit"
THEIR_BATCH = "MLServer: 1,000 rows"


def main() -> None:
    options = _options()
    x, y = protocol.read("heloc")
    rows, batch = (x.sample(n, random_state=0) for n in (CALLERS * options.rounds, BATCH_ROWS))
    with TemporaryDirectory(dir=options.folder, prefix="serving-") as name:
        folder = Path(name).resolve()
        model_file, audit = folder / "heloc.loe", folder / "audit.db"
        learner = RuleLoEClassifier(special_values=[-7, -8, -9], policy=POLICY, random_state=0)
        learner.fit(x, y).save(model_file)
        with ExitStack() as stack:
            starts = {
                OURS: serving_servers.loe_serve(model_file, audit, rows, batch),
                MLSERVER: serving_servers.mlserver(
                    options.mlserver, folder / "tree", x, y, rows, batch
                ),
                EMPTY: serving_servers.empty_handler(rows),
            }
            servers = {name: stack.enter_context(start) for name, start in starts.items()}
            results = _measure(servers, options.rounds, options.calls, folder)
            memory = resident_megabytes(servers[OURS].endpoint.process_id)
        records = len(rows) * (1 + 2 * options.calls) + CALLERS * WARM_UP_CALLS
        records += BATCH_ROWS * (1 + BATCHES_A_ROUND * options.rounds)
        _check_log(audit, records)
    _report(results)
    print(f"- Ready in {servers[OURS].ready_seconds:.2f} s (target: 1).")
    print(f"- {memory:.0f} MB resident at the end (target: 120).")
    print(f"- {len(learner.rules_)} rules, {CALLERS} callers, {len(rows)} different rows.")
    print(f"- {records:,} decisions left as many audit records, which verify and replay.")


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
    servers: dict[str, serving_servers.Server], rounds: int, calls: int, folder: Path
) -> dict[str, Measurement]:
    for server in servers.values():
        drive(server.endpoint, server.exchanges[:CALLERS], WARM_UP_CALLS, folder)
    results: dict[str, Measurement] = defaultdict(Measurement)
    # Taking turns spreads the machine's drift over all of the servers.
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
    with open_store(audit) as store:
        replay = Replay(store.records(), (archive := Archive(store)).outcome, archive.payload)
        if problems := [*Verification(store), *replay]:
            raise SystemExit(f"the audit log is faulty: {problems[0]}")
    if (replay.decisions, replay.refusals) != (calls, 0):
        raise SystemExit(f"{calls} calls left {replay.decisions} decisions in the audit log")


def _report(results: dict[str, Measurement]) -> None:
    print("| Server | Calls/s | CPU µs a call | p50 ms | p99 ms |\n|---|--:|--:|--:|--:|")
    for name, result in results.items():
        # Messages of a stream overlap, so one has no latency of its own here.
        times = ["" if name == STREAM else f"{result.latency_ms(p):.1f}" for p in (50, 99)]
        print(f"| {name} | {result.rate:,.0f} | {result.cpu_us:,.0f} | {' | '.join(times)} |")
    ours, theirs = results[OURS], results[MLSERVER]
    batch = results[OUR_BATCH].latency_ms(50) / results[THEIR_BATCH].latency_ms(50)
    cost, streaming = ours.cpu_us / results[EMPTY].cpu_us, results[STREAM].rate / theirs.rate
    print(f"\n- Unary calls: {ours.rate / theirs.rate:.2f} times MLServer's rate (target: 1.5).")
    print(f"- CPU a call: {cost:.2f} times the empty handler's (target: 3).")
    print(f"- Stream: {streaming:.2f} times MLServer's unary rate (target: 4).")
    print(f"- Batch: {batch:.1f} times MLServer's time (target: 3).")


if __name__ == "__main__":
    main()
