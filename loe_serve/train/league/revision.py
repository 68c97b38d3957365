"""The paper's manual steps on a trained league."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from sklearn.base import clone

from loe_serve.errors import DataError
from loe_serve.model.history import Setting, Training
from loe_serve.train.dataset import check_names
from loe_serve.train.league.rounds import Seat


@dataclass(frozen=True)
class Revision:
    remove: Collection[int]
    add: int
    freeze: Collection[int]
    deepen: Collection[int]
    allow: Mapping[int, Collection[str]]
    forbid: Mapping[int, Collection[str]]
    n_rounds: int | None

    def apply(self, seats: Sequence[Seat], newcomer: Seat, names: Sequence[str]) -> list[Seat]:
        changed = {*self.deepen, *self.allow, *self.forbid}
        for index in {*self.remove, *self.freeze, *changed}:
            if index not in range(len(seats)):
                raise DataError(f"there is no expert {index}; they are 0 to {len(seats) - 1}")
        if clash := changed.union(self.remove).intersection(self.freeze):
            raise DataError(f"expert {min(clash)} cannot be both frozen and changed")
        if self.add < 0 or (self.n_rounds is not None and self.n_rounds < 1):
            raise DataError("add must be at least 0, and n_rounds at least 1")
        kept = [self._changed(i, s, names) for i, s in enumerate(seats) if i not in self.remove]
        if not kept and not self.add:
            raise DataError("a league needs at least one expert")
        return kept + [newcomer] * self.add

    def noted_in(self, training: Training) -> Training:
        """The training settings, with these steps added to the list under "revisions"."""
        settings = {setting.name: setting.json for setting in training.settings}
        steps = {name: value for name, value in vars(self).items() if value}
        revisions = [*json.loads(settings.get("revisions", "[]")), steps]
        settings["revisions"] = json.dumps(revisions, default=sorted)
        return replace(training, settings=tuple(Setting(*s) for s in sorted(settings.items())))

    def _changed(self, index: int, seat: Seat, names: Sequence[str]) -> Seat:
        template, features = seat.template, seat.features
        if index in self.deepen:
            depth = getattr(template, "max_depth", None)
            if depth is None:
                raise DataError(f"expert {index} has no max_depth to raise")
            template = clone(template).set_params(max_depth=depth + 1)
        if index in self.allow:
            check_names(self.allow[index], names, "allow")
            features = frozenset(self.allow[index])
        if index in self.forbid:
            check_names(self.forbid[index], names, "forbid")
            features = frozenset(names if features is None else features) - {*self.forbid[index]}
        return replace(seat, template=template, features=features, frozen=index in self.freeze)
