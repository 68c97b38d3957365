"""Manual changes to a trained league, such as removing, freezing or deepening an expert."""

import json
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from sklearn.base import clone

from loe_serve.errors import DataError
from loe_serve.model.history import Setting, Training
from loe_serve.train.dataset import check_names
from loe_serve.train.league.rounds import ExpertSlot


@dataclass(frozen=True)
class Revision:
    """The changes that one call of `revise` asks for. Its parameters explain the fields."""

    remove: Collection[int] = ()
    add: int = 0
    freeze: Collection[int] = ()
    deepen: Collection[int] = ()
    allow: Mapping[int, Collection[str]] = field(default_factory=dict)
    forbid: Mapping[int, Collection[str]] = field(default_factory=dict)
    n_rounds: int | None = None

    @property
    def texts(self) -> list[str]:
        """Each change in words, with the experts numbered as they were before it."""
        texts = [f"removed expert {index}" for index in sorted(self.remove)]
        texts += [f"froze expert {index}" for index in sorted(self.freeze)]
        texts += [f"deepened expert {index}" for index in sorted(self.deepen)]
        for verb, by_expert in (("allowed only", self.allow), ("forbade", self.forbid)):
            for index, names in sorted(by_expert.items()):
                texts.append(f"{verb} {', '.join(sorted(names))} in expert {index}")
        if self.add:
            texts.append(f"added {self.add} expert{'' if self.add == 1 else 's'}")
        return texts

    def apply(
        self, slots: Sequence[ExpertSlot], new_slot: ExpertSlot, names: Sequence[str]
    ) -> list[ExpertSlot]:
        """Check the changes, and return the slots to train. `names` are the model's features."""
        changed = {*self.deepen, *self.allow, *self.forbid}
        for index in {*self.remove, *self.freeze, *changed}:
            if index not in range(len(slots)):
                raise DataError(f"there is no expert {index}; they are 0 to {len(slots) - 1}")
        if clash := changed.union(self.remove).intersection(self.freeze):
            raise DataError(f"expert {min(clash)} cannot be both frozen and changed")
        if self.add < 0 or (self.n_rounds is not None and self.n_rounds < 1):
            raise DataError("add must be at least 0, and n_rounds at least 1")
        kept = [self._changed(i, s, names) for i, s in enumerate(slots) if i not in self.remove]
        if not kept and not self.add:
            raise DataError("a league needs at least one expert")
        return kept + [new_slot] * self.add

    def recorded_in(self, training: Training) -> Training:
        """Return the training record, with these changes added to its setting "revisions"."""
        settings = {setting.name: setting.json for setting in training.settings}
        steps = {name: value for name, value in vars(self).items() if value}
        revisions = [*json.loads(settings.get("revisions", "[]")), steps]
        settings["revisions"] = json.dumps(revisions, default=sorted)
        return replace(training, settings=tuple(Setting(*s) for s in sorted(settings.items())))

    def _changed(self, index: int, slot: ExpertSlot, names: Sequence[str]) -> ExpertSlot:
        """One slot, with the changes that name it."""
        template, features = slot.template, slot.features
        if index in self.deepen:
            if (depth := slot.max_depth) is None:
                raise DataError(f"expert {index} has no max_depth to raise")
            template = clone(template).set_params(max_depth=depth + 1)
        if index in self.allow:
            check_names(self.allow[index], names, "allow")
            features = frozenset(self.allow[index])
        if index in self.forbid:
            check_names(self.forbid[index], names, "forbid")
            features = frozenset(names if features is None else features) - {*self.forbid[index]}
        return replace(slot, template=template, features=features, frozen=index in self.freeze)
