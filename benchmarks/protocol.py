"""The data sets and the protocol that every accuracy benchmark shares."""

import os
import platform
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

KEEL = (
    *("banana", "coil2000", "marketing", "mushroom", "optdigits", "page-blocks"),
    *("phoneme", "ring", "satimage", "texture", "thyroid", "twonorm"),
)
CREDIT = ("heloc", "german", "hmeq", "taiwan", "adult", "coil2000")
REGRESSION = ("abalone", "california", "concrete")
SEEDS = range(5)
IMAGES = Path(__file__).parent.parent / "docs" / "images"

Split = tuple[pd.DataFrame, pd.DataFrame, pd.Series, pd.Series]


def read(name: str) -> tuple[pd.DataFrame, pd.Series]:
    """The features and target of a data set, from the folder that LOE_DATA names."""
    if name == "breast_cancer":
        return load_breast_cancer(return_X_y=True, as_frame=True)
    path = Path(os.environ.get("LOE_DATA", "../shared/data")) / f"{name}.csv.gz"
    frame = pd.read_csv(path, keep_default_na=False, na_values=[""])
    return frame.iloc[:, :-1], frame.iloc[:, -1]


def special_values(name: str) -> list[int] | None:
    """The special codes that a data set's publisher declares."""
    return [-7, -8, -9] if name == "heloc" else None


def split(X: pd.DataFrame, y: pd.Series, seed: int, name: str) -> Split:
    """Hold out a third of the rows. Returns X, X_test, y and y_test."""
    stratify = None if name in REGRESSION else y
    return tuple(train_test_split(X, y, test_size=1 / 3, random_state=seed, stratify=stratify))


def splits(name: str, *, one_hot: bool = False) -> Iterator[tuple[int, Split]]:
    """Yield each seed with its split of a data set."""
    X, y = read(name)
    if one_hot:
        X = pd.get_dummies(X, dtype=float)
    for seed in SEEDS:
        yield seed, split(X, y, seed, name)


def auc(model: Any, X: pd.DataFrame, y: pd.Series) -> float:
    """The area under the ROC curve, or NaN unless there are two classes."""
    if y.nunique() != 2:
        return float("nan")
    return float(roc_auc_score(y == model.classes_[1], model.predict_proba(X)[:, 1]))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table as Markdown."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def run_parts(parts: Sequence[Callable[[], None]]) -> None:
    """Run the parts that the command line names, or all of them if it names none."""
    by_name = {part.__name__: part for part in parts}
    if unknown := set(sys.argv[1:]) - set(by_name):
        raise SystemExit(f"no part {min(unknown)}; there are {', '.join(by_name)}")
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    for name in sys.argv[1:] or by_name:
        by_name[name]()
