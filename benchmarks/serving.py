"""loe-serve, MLServer and an empty grpcio handler under the same load, in one run.

docs/benchmarks-serving.md gives the set-up and the method.
"""

import argparse
import os
import shutil
import sys
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from benchmarks import serving_servers
from benchmarks.serving_load import Measurement, drive
from loe_serve import RuleLoEClassifier, load
from loe_serve.audit.locations import open_store
from loe_serve.audit.replay import Replay
from loe_serve.audit.verification import Verification
from loe_serve.service.archive import Archive

CALLERS = 32
WARM_UP_CALLS = 10
OURS = "loe-serve, trace and durable audit"
MLSERVER = "MLServer, 12-leaf tree, neither"
EMPTY = "Empty grpcio handler"


def main() -> None:
    options = _options()
    x = pd.read_csv(Path(os.environ.get("LOE_DATA", "../shared/data")) / "heloc.csv.gz")
    y = x.pop("RiskPerformance")
    rows = x.sample(CALLERS * options.rounds, random_state=0)
    with TemporaryDirectory(dir=options.folder, prefix="serving-") as name:
        folder = Path(name).resolve()
        model_file, audit = folder / "heloc.loe", folder / "audit.db"
        learner = RuleLoEClassifier(max_rules=12, special_values=[-7, -8, -9], random_state=0)
        learner.fit(x, y).save(model_file)
        with ExitStack() as stack:
            starts = {
                OURS: serving_servers.loe_serve(model_file, audit, rows),
                MLSERVER: serving_servers.mlserver(options.mlserver, folder / "tree", x, y, rows),
                EMPTY: serving_servers.empty_handler(rows),
            }
            servers = {name: stack.enter_context(start) for name, start in starts.items()}
            results = _measure(servers, options.rounds, options.calls, folder)
        records = len(rows) * (1 + options.calls) + CALLERS * WARM_UP_CALLS
        _check_log(audit, records)
        _report(results, len(load(model_file).rules), len(rows), records)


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
    results = {name: Measurement() for name in servers}
    # Taking turns spreads the machine's drift over all of the servers.
    for turn in range(rounds):
        for name, server in servers.items():
            exchanges = server.exchanges[turn * CALLERS : (turn + 1) * CALLERS]
            result = drive(server.endpoint, exchanges, calls, folder)
            print(f"round {turn + 1}: {name}: {result.rate:,.0f} calls/s", file=sys.stderr)
            results[name].add(result)
    return results


def _check_log(audit: Path, calls: int) -> None:
    with open_store(audit) as store:
        replay = Replay(store.records(), Archive(store).outcome)
        if problems := [*Verification(store), *replay]:
            raise SystemExit(f"the audit log is faulty: {problems[0]}")
    if (replay.decisions, replay.refusals) != (calls, 0):
        raise SystemExit(f"{calls} calls left {replay.decisions} decisions in the audit log")


def _report(results: dict[str, Measurement], rules: int, rows: int, records: int) -> None:
    print("| Server | Calls/s | CPU µs a call | p50 ms | p99 ms |\n|---|--:|--:|--:|--:|")
    for name, result in results.items():
        print(
            f"| {name} | {result.rate:,.0f} | {result.cpu_us:,.0f} "
            f"| {result.latency_ms(50):.1f} | {result.latency_ms(99):.1f} |"
        )
    speed = results[OURS].rate / results[MLSERVER].rate
    cost = results[OURS].cpu_us / results[EMPTY].cpu_us
    print(f"\n- Calls per second: {speed:.2f} times MLServer's (target: at least 1.5).")
    print(f"- CPU per call: {cost:.2f} times the empty handler's (target: at most 3).")
    print(f"- {rules} rules, {CALLERS} callers, {rows} different rows.")
    print(f"- {records:,} calls left as many audit records, which verify and replay.")


if __name__ == "__main__":
    main()
