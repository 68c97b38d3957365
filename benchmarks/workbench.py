"""Times the workbench's edits on 100,000 rows: python -m benchmarks.workbench [ROUNDS]

Each edit is posted to a real `loe workbench`, as the browser posts it. Its time ends when the page
with the new figures has arrived, and includes writing the edit to disk. The peer is what
`loe edit` and then `loe diff` call for a moved threshold, without the time that Python takes to
start. The rows are drawn from the Taiwan credit card data, and a fifth of them are held out.
"""

import json
import subprocess
import sys
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

from benchmarks.protocol import print_table, read
from loe_serve import Model, load
from loe_serve.lending.review.thresholds import MoveThreshold
from loe_serve.model.clauses import Clause
from loe_serve.operations.diff import count_swaps
from loe_serve.operations.edit import edit_file
from loe_serve.tables.options import ReadOptions

ROWS, ROUNDS = 100_000, 7
LOE = Path(sys.executable).with_name("loe")
TRAINING = (
    *("--target", "outcome", "--bad-label", "1", "--ignore", "SEX", "--hold-out", "0.2"),
    *("--approve-up-to", "0.18", "--decline-from", "0.35"),
)
BOOK = ("--gain", "0.1*LIMIT_BAL", "--loss", "0.4*LIMIT_BAL", "--group", "SEX")
PEER = "Peer: `loe edit` and `loe diff`"

Edits = dict[str, tuple[str, dict[str, object]]]
"""For each edit's name, the path that it is posted to and its form's fields."""


class Browser:
    """Posts forms to a workbench that has no edits yet, over one connection."""

    def __init__(self, address: str) -> None:
        url = urlsplit(address)
        self._connection, self._revision = HTTPConnection(url.netloc), 0
        self._connection.request("GET", f"/?{url.query}")
        with self._connection.getresponse() as answer:
            answer.read()
            self._headers = {"cookie": answer.headers["set-cookie"].partition(";")[0]}

    def visit(self, page: str) -> None:
        """Open a page, as a user must before they can send one of its forms."""
        self._connection.request("GET", page, headers=self._headers)
        self._connection.getresponse().read()

    def post(self, path: str, fields: dict[str, object], page: str = "") -> float:
        """Post a form, and return the seconds until its page has arrived."""
        lists = {name: own if isinstance(own, list) else [own] for name, own in fields.items()}
        pairs = [(name, str(value)) for name, values in lists.items() for value in values]
        body = json.dumps({"fields": pairs, "revision": self._revision, "page": page})
        start = time.perf_counter()
        self._connection.request("POST", path, body, self._headers)
        answer = self._connection.getresponse()
        text = answer.read().decode()
        seconds = time.perf_counter() - start
        if answer.status != 200 or "figure-gini" not in text:
            raise RuntimeError(f"{path} gave no figures: {answer.status} {text[:200]}")
        self._revision += 1
        return seconds


@contextmanager
def running_workbench(model: Path, data: Path) -> Iterator[Browser]:
    command = [str(part) for part in (LOE, "workbench", model, data, *BOOK)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout
            yield Browser(process.stdout.readline().split()[-1])
        finally:
            process.terminate()


def is_on_an_amount(clause: Clause) -> bool:
    """Whether a clause has a threshold on a sum of money, which has room to move."""
    return bool(clause.thresholds) and ("AMT" in clause.feature or "BAL" in clause.feature)


def young(years: int) -> str:
    """A condition, as the workbench's condition editor writes it."""
    line = {"feature": "AGE", "numbers": "bounded", "high_test": "below", "high": str(years)}
    return json.dumps([line])


def rule_edits(model: Model, step: int) -> Edits:
    rule, clause = next((r, c) for r in model.rules for c in r.clauses if is_on_an_amount(c))
    old, chosen = clause.thresholds[0], {"rule": rule.id, "feature": clause.feature}
    longest = max(model.rules, key=lambda own: len(own.clauses))
    last_clause = {"rule": longest.id, "feature": longest.clauses[-1].feature}
    return {
        "Move a threshold": ("/rules/move-threshold", {**chosen, "old": old, "new": old + step}),
        "Add a rule": ("/rules/add", {"conditions": young(22 + step)}),
        "Remove a rule": ("/rules/remove", chosen),
        "Pin a rule": ("/rules/pin", {"rule": model.rules[-2].id, "rank": 1}),
        "Remove a clause": ("/rules/remove-clause", last_clause),
        "Move the cut-offs": ("/policy/cut-offs", {"approve": 10 + step / 10, "decline": 40}),
    }


def card_edits(model: Model, step: int) -> Edits:
    assert model.scorecard
    characteristics = model.scorecard.cards[0].characteristics
    own = next(own for own in characteristics if is_on_an_amount(own.bins[0].clause))
    old, chosen = own.bins[0].clause.thresholds[0], {"card": 1, "feature": own.feature}
    return {
        "Move a threshold": ("/cards/threshold", {**chosen, "old": old, "new": old - step}),
        "Merge bins": ("/cards/merge", {**chosen, "bin": [0, 1]}),
        "Split a bin": ("/cards/cut", {**chosen, "bin": 0, "new": old - step}),
        "Set points": ("/cards/points", {**chosen, "points-0": own.bins[0].points + step}),
        "Refit a card": ("/cards/refit", {"card": 1}),
        "Move the cut-offs": ("/policy/cut-offs", {"approve": 535 + step, "decline": 500}),
    }


def policy_edits(step: int) -> Edits:
    overlay = {"conditions": young(22 + step), "reason": "Too young"}
    wording = {"feature": "PAY_0", "reason": f"Late payment {step}"}
    return {
        "Add a knock-out": ("/policy/add", {**overlay, "kind": "knock-out"}),
        "Add a referral": ("/policy/add", {**overlay, "kind": "referral"}),
        "Reword a reason": ("/policy/reword-feature", wording),
    }


def time_the_commands(model: Path, data: Path, fields: dict[str, object]) -> float:
    """The seconds that the commands' library calls take to move a threshold and count the swaps."""
    move = MoveThreshold(str(fields["feature"]), *(float(str(fields[k])) for k in ("old", "new")))
    start, edited = time.perf_counter(), model.with_name("edited.loe")
    edit_file(model, [move], data, ReadOptions()).model.save(edited)
    count_swaps(load(model), load(edited), data, ReadOptions())
    return time.perf_counter() - start


def measure(path: Path, data: Path, rounds: int) -> dict[str, list[float]]:
    """Each edit's seconds in each round. Every edit is undone before the next."""
    model, seconds = load(path), defaultdict[str, list[float]](list)
    page, edits_of = ("/cards", card_edits) if model.scorecard else ("/rules", rule_edits)
    with running_workbench(path, data) as browser:
        browser.visit(page)
        browser.visit("/policy")
        for step in range(1, rounds + 1):
            for name, (action, fields) in (edits_of(model, step) | policy_edits(step)).items():
                seconds[name].append(browser.post(action, fields))
                seconds["Undo"].append(browser.post("/history/undo", {}, page))
    seconds["Undo"] = seconds.pop("Undo")
    for step in range(1, min(rounds, 3) + 1):
        fields = edits_of(model, step)["Move a threshold"][1]
        seconds[PEER].append(time_the_commands(path, data, fields))
    return seconds


def main(rounds: int) -> None:
    """Print a table for a rule set and one for a scorecard."""
    X, y = read("taiwan")
    with TemporaryDirectory() as folder:
        data = Path(folder) / "cards.csv"
        X.assign(outcome=y).sample(ROWS, replace=True, random_state=0).to_csv(data, index=False)
        for kind in ("rules", "scorecard"):
            path = Path(folder) / f"{kind}.loe"
            command = [str(LOE), "train", str(data), "--kind", kind, "--out", str(path), *TRAINING]
            subprocess.run(command, check=True, capture_output=True)
            seconds = measure(path, data, rounds)
            peer = median(seconds[PEER])
            lines = (
                (
                    name,
                    *(f"{1000 * f(own):,.0f}" for f in (median, max)),
                    f"{median(own) / peer:.2f}",
                )
                for name, own in seconds.items()
            )
            title = f"{repr(load(path))[8:-1].capitalize()}, on {ROWS:,} rows"
            print_table(title, ["Edit", "Median, ms", "Slowest, ms", "Ratio to the peer"], lines)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(int(sys.argv[1]) if sys.argv[1:] else ROUNDS)
