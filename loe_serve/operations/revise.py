"""Removes, adds, freezes or deepens the experts of a league, and refits it on labelled rows."""

from dataclasses import replace

from loe_serve.model.history import Edit
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample, fingerprint
from loe_serve.train.league.revision import Revision
from loe_serve.train.league.stored import StoredLeague


def revise_league(parent: Model, revision: Revision, sample: Sample) -> Model:
    """Do what an estimator's `revise` does, to a league that was loaded from a file.

    `sample` must not hold any row that training held out. The last of the new model's `edits` says
    what was done. Each round of training is reported through `train.progress`.
    """
    league = StoredLeague(parent)
    asked = len(league.check(revision))
    model = league.revised(sample, revision)
    assert model.league
    texts = [*revision.texts, f"refitted the league on {len(sample):,} rows"]
    if dropped := asked - len(model.league.experts):
        texts.append(f"dropped {dropped} of the experts, to which no row was nearest")
    record = Edit(parent.digest, "", "", tuple(texts), fingerprint(sample))
    return replace(model, edits=(*parent.edits, record))
