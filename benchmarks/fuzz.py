"""Fuzzes the readers of users' files: python -m benchmarks.fuzz SECONDS [TARGET ...]

Each target gets SECONDS. A case must be accepted, and then work, or be refused with a LoeError.
Any other exception is a finding, and so is a case that takes more than five seconds of CPU time.
The first case of each finding is kept in a temporary folder, and the exit status is then 1.
"""

import argparse
import itertools
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
from collections import Counter
from pathlib import Path

from hypothesis import HealthCheck, Phase, given, seed, settings

from benchmarks.fuzz_targets import TARGETS, Fixtures
from loe_serve.errors import LoeError

SLOW_SECONDS = 5
CASES_PER_SEED = 100


class TooSlow(BaseException):
    """Interrupts a case. It is not an Exception, so that no reader can take it for bad input."""


def interrupt(*_: object) -> None:
    raise TooSlow


def fuzz(name: str, fixtures: Fixtures, seconds: float, first_seed: int) -> Counter[str]:
    """Run one target for some time. Count the cases accepted and refused, and distinct findings."""
    make_cases, use = TARGETS[name]
    cases, outcomes, places = make_cases(fixtures), Counter[str](), set()
    end = time.monotonic() + seconds

    def run(case: tuple[str, bytes]) -> None:
        if time.monotonic() > end:
            return
        file_name, content = case
        (path := fixtures.folder / file_name).write_bytes(content)
        outcomes["cases"] += 1
        signal.setitimer(signal.ITIMER_PROF, SLOW_SECONDS)
        try:
            use(fixtures, path)
            outcomes["accepted"] += 1
        except LoeError:
            outcomes["refused"] += 1
        except (Exception, TooSlow) as error:
            frames = traceback.extract_tb(error.__traceback__)
            frame = [own for own in frames if "/loe_serve/" in own.filename or own is frames[0]][-1]
            if (
                place := f"{type(error).__name__} at {frame.filename}:{frame.lineno}"
            ) not in places:
                places.add(place)
                kept = shutil.copy(path, tempfile.mkdtemp(prefix="loe-fuzz-"))
                print(f"{kept}: {place}: {str(error)[:150]!a}", file=sys.stderr)
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    quick = settings(
        max_examples=CASES_PER_SEED,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    for number in itertools.count(first_seed):
        if time.monotonic() > end:
            break
        seed(number)(quick(given(cases)(lambda case: run(case))))()
    outcomes["findings"] = len(places)
    return outcomes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seconds", type=float)
    parser.add_argument("targets", nargs="*", help=f"any of {', '.join(TARGETS)}; by default all")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    signal.signal(signal.SIGPROF, interrupt)
    columns, findings = ("cases", "accepted", "refused", "findings"), 0
    print("| Target | Cases | Accepted | Refused | Distinct findings |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        fixtures = Fixtures(Path(folder))
        for name in arguments.targets or TARGETS:
            outcomes = fuzz(name, fixtures, arguments.seconds, arguments.seed)
            print(f"| {name} |", *(f"{outcomes[own]:,} |" for own in columns), flush=True)
            findings += outcomes["findings"]
    sys.exit(1 if findings else 0)


if __name__ == "__main__":
    main()
