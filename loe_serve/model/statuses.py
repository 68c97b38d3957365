"""Loan statuses, such as Charged Off and Current, and the outcome that each counts as."""

import difflib
import warnings
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loe_serve.errors import DataError
from loe_serve.model.values import is_missing, text_form

MAX_STATUSES = 100


class StatusRole(StrEnum):
    """What a status counts as. Rows whose status is unresolved are left out."""

    BAD = "bad"
    GOOD = "good"
    UNRESOLVED = "unresolved"


STATUS_CLASSES = (StatusRole.BAD.value, StatusRole.GOOD.value)
"""The classes of a model that has statuses."""


@dataclass(frozen=True)
class LoanStatus:
    """One value of the outcome column, and how many rows of the training data had it."""

    name: str
    role: StatusRole
    rows: int = 0


@dataclass(frozen=True)
class DeclaredStatuses:
    """The statuses that a user names as bad and as unresolved. Every other status is good."""

    bad: Sequence[str] = ()
    unresolved: Sequence[str] = ()
    needs_two_classes: bool = False
    """Whether even one bad label makes a target of several classes into bad and good."""

    def found_in(self, labels: NDArray[Any], column: str) -> tuple[LoanStatus, ...]:
        """Count a training column's statuses, and give each its role.

        The result is empty if the labels stay classes of their own. A warning names the good
        statuses if there are several, because one of them may have been overlooked.
        """
        is_declared = len(self.bad) > 1 or self.unresolved
        if not is_declared and not (self.bad and self.needs_two_classes):
            return ()
        counts = {text_form(label) or "": n for label, n in Counter(labels.tolist()).items()}
        if not is_declared and len(counts) <= 2:
            return ()
        if len(counts) > MAX_STATUSES:
            raise DataError(
                f"{column!r} has {len(counts):,} different values, but a target of two classes "
                f"can be made from at most {MAX_STATUSES} statuses"
            )
        roles = self._roles()
        found = [
            LoanStatus(name, roles.get(status_key(name), StatusRole.GOOD), rows)
            for name, rows in counts.items()
        ]
        statuses = _in_order([*found, *self._absent(found, column)])
        good = [status for status in statuses if status.role is StatusRole.GOOD]
        if not good:
            raise DataError(f"every status of {column!r} is bad or unresolved, so none is good")
        if good[1:]:
            warnings.warn(counted_as_good(good), stacklevel=2)
        return statuses

    def added_to(self, statuses: Sequence[LoanStatus]) -> tuple[LoanStatus, ...]:
        """A model's statuses, with any new ones. A status that it has must keep its role."""
        known = {status_key(status.name): status for status in statuses}
        for role, names in ((StatusRole.BAD, self.bad), (StatusRole.UNRESOLVED, self.unresolved)):
            if list(names) in ([], [role]):  # nothing is said, or only the class is named
                continue
            for name in names:
                status = known.setdefault(status_key(name), LoanStatus(name, role))
                if status.role is not role:
                    raise DataError(
                        f"the model was learned with {status.name!r} as {status.role}, so it "
                        f"cannot become {role}; train a new model"
                    )
            named = set(map(status_key, names))
            if lost := [s.name for key, s in known.items() if s.role is role and key not in named]:
                raise DataError(
                    f"the model was learned with {_listing(lost)} as {role} too; name all of "
                    f"its {role} statuses or none, or train a new model"
                )
        return _in_order(known.values())

    def _roles(self) -> dict[str, StatusRole]:
        """The role of each named status, by its key."""
        bad = dict.fromkeys(map(status_key, self.bad), StatusRole.BAD)
        return bad | dict.fromkeys(map(status_key, self.unresolved), StatusRole.UNRESOLVED)

    def _absent(self, found: Sequence[LoanStatus], column: str) -> list[LoanStatus]:
        """The unresolved statuses that the data lacks. Any name that may be misspelt is refused."""
        keys = {status_key(status.name) for status in found}
        good = [status_key(status.name) for status in found if status.role is StatusRole.GOOD]
        present = f"the statuses of {column!r} are {_listing(sorted(s.name for s in found))}"
        for name in self.bad:
            if status_key(name) not in keys:
                raise DataError(f"a bad label is {name!r}, but {present}")
        # A file of finished loans has no current ones, but later outcomes will.
        absent = {status_key(n): n for n in self.unresolved if status_key(n) not in keys}
        for key, name in absent.items():
            if difflib.get_close_matches(key, good, cutoff=0.8):
                raise DataError(f"an unresolved status is {name!r}, but {present}")
            warnings.warn(f"no row has the unresolved status {name!r}; {present}", stacklevel=3)
        return [LoanStatus(name, StatusRole.UNRESOLVED) for name in absent.values()]


def status_key(name: str) -> str:
    """A key that is equal for names which differ only by case, spaces or a closing `.0`."""
    return "".join(name.casefold().split()).removesuffix(".0")


def status_classes(statuses: Sequence[LoanStatus], labels: NDArray[Any]) -> NDArray[Any]:
    """Each row's class, "bad" or "good", or None if its status is unresolved or missing.

    The labels are statuses, or already classes. A DataError is raised for any other label.
    """
    cells = labels.tolist()
    classes = {cell: status_class(statuses, cell) for cell in set(cells)}
    return np.array([classes[cell] for cell in cells], dtype=object)


def status_class(statuses: Sequence[LoanStatus], label: object) -> str | None:
    """The class of one label, as `status_classes` gives it."""
    if is_missing(label):
        return None
    text = text_form(label) or str(label)
    key = status_key(text)
    for status in statuses:
        if status.name == text or status_key(status.name) == key:
            return None if status.role is StatusRole.UNRESOLVED else status.role.value
    if key in STATUS_CLASSES:
        return key
    known = "; ".join(f"{role}: {_listing(names)}" for role, names in by_role(statuses).items())
    raise DataError(
        f"the data has the status {text!r}, which the model does not know ({known}); "
        f"correct it, or leave its rows out with --missing {text!r}"
    )


def by_role(statuses: Sequence[LoanStatus]) -> dict[StatusRole, list[str]]:
    """The names of the statuses, under each role that has any."""
    names = {role: [s.name for s in statuses if s.role is role] for role in StatusRole}
    return {role: own for role, own in names.items() if own}


def counted_as_good(good: Iterable[LoanStatus]) -> str:
    """The warning that several statuses count as good."""
    listing = ", ".join(f"{status.name!r} ({status.rows:,})" for status in good)
    return (
        f"the rows with these statuses count as good: {listing}; name each bad one with "
        "--bad-label, and each whose outcome is not yet known with --unresolved"
    )


def _in_order(statuses: Iterable[LoanStatus]) -> tuple[LoanStatus, ...]:
    """Sort statuses by role and name. One that is named like a class must be in that class."""
    ordered = tuple(sorted(statuses, key=lambda status: (status.role, status.name)))
    for status in ordered:
        if (key := status_key(status.name)) in STATUS_CLASSES and key != status.role:
            raise DataError(
                f"the status {status.name!r} would count as {status.role}, but the model's "
                f"classes are 'bad' and 'good'; make it count as {key}, or rename it"
            )
    return ordered


def _listing(names: Iterable[str]) -> str:
    return ", ".join(map(repr, names))
