"""Tries other models against a champion: as its shadows, or on a share of its traffic."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from hashlib import sha256

from google.protobuf.struct_pb2 import Struct

from loe_serve.audit.arms import Arm
from loe_serve.errors import DataError, ServiceError
from loe_serve.service.runtime.answers import Answer, ServedModel
from loe_serve.service.runtime.inputs import check_text_lengths
from loe_serve.service.runtime.limits import MAX_TEXT_CHARACTERS
from loe_serve.service.runtime.logs import log
from loe_serve.service.runtime.metrics import ArmLabels, TrialLabels
from loe_serve.service.runtime.pairings import Pairing
from loe_serve.service.runtime.shadows import Shadow
from loe_serve.v1.audit_pb2 import Outcome, RecordHeader


class Split:
    """Assigns each subject to a champion or to its challenger, alike on every replica."""

    def __init__(self, champion: ServedModel, challenger: ServedModel, share: float) -> None:
        self.challenger = challenger
        # The names are hashed too, so that each new challenger meets other subjects.
        self._prefix = f"{champion.name}\0{challenger.name}\0".encode(errors="surrogateescape")
        self._below = int(share * 2**64)
        self.labels = {arm: ArmLabels(champion.name, arm) for arm in Arm}
        self.header_parts = {
            arm: RecordHeader(
                outcome=Outcome(arm=arm, champion=champion.name, challenger=challenger.name)
            ).SerializeToString()
            for arm in Arm
        }

    def arm_of(self, subject_ref: str) -> Arm:
        """The subject's arm. Raising the share moves nobody back to the champion."""
        if not subject_ref:
            return Arm.UNASSIGNED
        position = int.from_bytes(sha256(self._prefix + subject_ref.encode()).digest()[:8])
        return Arm.CHALLENGER if position < self._below else Arm.CHAMPION


class Trial:
    """Answers the requests for a champion that has shadows, a challenger, or both."""

    def __init__(
        self,
        champion: ServedModel,
        shadows: Sequence[ServedModel],
        split: Split | None,
        max_text: int,
    ) -> None:
        self._champion = champion
        self.split = split
        self._max_text = max_text
        answering = [champion, *([split.challenger] if split else [])]
        self.models = [*answering, *shadows]
        self.shadows_of = {
            model.name: [Shadow(one, model, max_text) for one in shadows if one is not model]
            for model in answering
        }

    def answer(
        self, inputs: Struct, subject_ref: str, *, trace: bool
    ) -> tuple[Answer, TrialLabels]:
        """Decide a request with the model of its arm, and add the shadows' results to its record.

        The labels count the arm and the shadows' results.
        """
        labels: TrialLabels = []
        if split := self.split:
            answer, arm = self._answer_by_arm(split, inputs, subject_ref, trace)
            # Protobuf reads concatenated messages as one, so the parts are joined as bytes.
            header = answer.event.header_part + split.header_parts[arm]
            event = answer.event._replace(header_part=header)
            labels.append(split.labels[arm])
        else:
            answer = self._champion.answer(inputs, subject_ref, trace=trace)
            event = answer.event
        response, _, payload, counted, row = answer
        for shadow in self.shadows_of[counted.model]:
            part, own_labels = shadow.decide(inputs, row)
            payload += part
            labels.append(own_labels)
        return Answer(response, event, payload, counted, row), labels

    def _answer_by_arm(
        self, split: Split, inputs: Struct, subject_ref: str, trace: bool
    ) -> tuple[Answer, Arm]:
        arm = split.arm_of(subject_ref)
        if arm is Arm.CHALLENGER:
            try:
                if self._max_text < MAX_TEXT_CHARACTERS:
                    names = split.challenger.model.inputs.by_name
                    check_text_lengths(names, inputs, self._max_text)
                return split.challenger.answer(inputs, subject_ref, trace=trace), arm
            except (DataError, ServiceError):
                # The caller wrote the request for the champion, and is owed an answer to it.
                arm = Arm.FALLBACK
        return self._champion.answer(inputs, subject_ref, trace=trace), arm


class Trials:
    """The trials that the served models allow. A pairing that cannot run is logged and left out."""

    def __init__(
        self, pairings: Sequence[Pairing], by_key: Mapping[str, ServedModel], max_text: int
    ) -> None:
        self.served = by_key
        """The models that the trials were made from."""
        named = {served.name: served for served in by_key.values()}
        self.is_running: dict[Pairing, bool] = {}
        for pairing in pairings:
            cause = next(_obstacles(pairing, named), None)
            self.is_running[pairing] = cause is None
            if cause:
                event = f"{pairing.role} not running"
                log(logging.ERROR, event, model=pairing.champion, rival=pairing.rival, cause=cause)

        self.by_key: dict[str, Trial] = {}
        """Each trial under the keys that a caller can ask for its champion by."""
        for key, champion in by_key.items():
            shadows, split = [], None
            for (name, rival, share), is_running in self.is_running.items():
                if name != champion.name or not is_running:
                    continue
                if share is None:
                    shadows.append(named[rival])
                elif key != champion.model.digest:  # a caller who gives a digest gets that model
                    split = Split(champion, named[rival], share)
            if shadows or split:
                self.by_key[key] = Trial(champion, shadows, split, max_text)


def _obstacles(pairing: Pairing, named: Mapping[str, ServedModel]) -> Iterator[str]:
    """The reasons why a pairing cannot run. A challenger must answer in the champion's terms."""
    if absent := [name for name in (pairing.champion, pairing.rival) if name not in named]:
        yield f"no model {absent[0]!r} is served"
    elif pairing.share is not None:
        champion, challenger = named[pairing.champion].model, named[pairing.rival].model
        if set(champion.target.classes) != set(challenger.target.classes):
            yield "the two models predict different labels"
        if not champion.target.classes and champion.target.names != challenger.target.names:
            yield "the two models predict different targets"
        if champion.policy and not challenger.policy:
            yield "the challenger has no lending policy, so its answers would lack an action"
