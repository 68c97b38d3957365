"""Removes, adds, freezes or deepens the experts of a league, and refits it on labelled rows."""

from collections.abc import Mapping
from dataclasses import replace

from loe_serve.errors import DataError
from loe_serve.lending.review.held_out import without_held_out
from loe_serve.model.columns import Column
from loe_serve.model.history import Edit
from loe_serve.model.model import Model
from loe_serve.model.recounting import recounted
from loe_serve.model.sample import fingerprint
from loe_serve.model.values import Floats
from loe_serve.train.league.revision import Revision
from loe_serve.train.league.stored import StoredLeague


def revise_league(
    parent: Model, revision: Revision, table: Mapping[str, Column], weights: Floats
) -> Model:
    """Do what an estimator's `revise` does, to a league that was loaded from a file.

    `table` and `weights` are labelled rows, as for `edit_model`. Rows that training held out are
    left out. The last of the new model's `edits` says what was done. Each round of training is
    reported through `train.progress`.
    """
    league = StoredLeague(parent)
    for name in (*parent.inputs.by_name, *parent.target.names):
        if name not in table:
            raise DataError(f"refitting needs every training column, and the rows lack {name!r}")
    if hold_out := parent.training.hold_out:
        table, weights = without_held_out(hold_out, parent.target, table, weights)
    sample = recounted(parent.features, parent.target, table, weights)
    asked = len(league.check(revision))
    model = league.revised(sample, revision)
    assert model.league
    texts = [*revision.texts, f"refitted the league on {len(sample):,} rows"]
    if dropped := asked - len(model.league.experts):
        texts.append(f"dropped {dropped} of the experts, to which no row was nearest")
    record = Edit(parent.digest, "", "", tuple(texts), fingerprint(sample))
    return replace(model, edits=(*parent.edits, record))
