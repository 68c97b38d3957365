"""Measures the throughput of `loe serve` with a shadow model, as a ratio to that without one.

docs/benchmarks/speed.md gives the figures.
"""

import argparse
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks import protocol, serving_servers
from benchmarks.serving import CODES, POLICY
from benchmarks.serving_load import Measurement
from benchmarks.serving_routes import BATCH_ROWS, CALLERS, Applicants
from loe_serve import RuleLoEClassifier, ScoreLoEClassifier
from loe_serve.audit.locations import open_store

_OWN_INPUTS = 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--calls", type=int, default=60, help="by each caller in a round")
    options = parser.parse_args()
    x, y = protocol.read("heloc")
    applicants = Applicants(x)
    shared = {"special_values": CODES, "policy": POLICY, "random_state": 0}
    cards = ScoreLoEClassifier(**shared).fit(x, y)
    rules = RuleLoEClassifier(**shared).fit(x, y)
    narrow = ScoreLoEClassifier(**shared).fit(x.iloc[:, :-_OWN_INPUTS], y)
    pairs = {
        "Rule set, rule set": (rules, rules),
        "Scorecard, scorecard": (cards, cards),
        f"Scorecard, scorecard with {_OWN_INPUTS} more inputs": (narrow, cards),
    }
    print("| Champion, shadow | Route | CPU µs a row, alone | With it | By CPU | By the clock |")
    print("|---|---|---|---|---|---|")
    for title, (champion, shadow) in pairs.items():
        with TemporaryDirectory(prefix="shadow-") as name:
            folder = Path(name)
            champion.save(folder / "loans.loe")
            shadow.save(folder / "next.loe")
            with ExitStack() as stack:
                servers = [
                    stack.enter_context(
                        serving_servers.loe_serve(folder / "loans.loe", folder / log, shadow=beside)
                    )
                    for log, beside in (("alone.db", None), ("shadowed.db", "next"))
                ]
                results = _measure(servers, options.rounds, options.calls, applicants)
            _check_shadows(folder / "shadowed.db")
        for route, (alone, shadowed) in results.items():
            print(
                f"| {title} | {route} | {alone.cpu_us:.0f} "
                f"| {shadowed.cpu_us:.0f} | {alone.cpu_us / shadowed.cpu_us:.2f} "
                f"| {shadowed.rate / alone.rate:.2f} |",
                flush=True,
            )


def _measure(
    servers: list[serving_servers.LoeServe], rounds: int, calls: int, applicants: Applicants
) -> dict[str, list[Measurement]]:
    """Load the servers in turn, so that a change in the machine's speed affects both."""
    results = defaultdict[str, list[Measurement]](lambda: [Measurement() for _ in servers])
    for _ in range(rounds):
        for at, server in enumerate(servers):
            results["Unary"][at].add(server.unary.measure(applicants.deal(CALLERS * calls)))
            results["Stream"][at].add(server.stream.measure(applicants.deal(CALLERS * calls)))
            results["Batch"][at].add(server.row_batch.measure(applicants.deal(3 * BATCH_ROWS)))
    return results


def _check_shadows(audit: Path) -> None:
    """Exit unless the shadow decided every request."""
    with open_store(audit) as store:
        for record in store.records():
            shadows = record.payload.shadows if record.payload else []
            if record.is_decision and not any(one.HasField("outcome") for one in shadows):
                raise SystemExit(f"the shadow did not decide {record.header.decision_id}")


if __name__ == "__main__":
    main()
