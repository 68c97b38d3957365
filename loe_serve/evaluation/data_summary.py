"""Facts about the rows that a model is evaluated on, and whether it has met them before."""

from collections.abc import Mapping
from dataclasses import dataclass

from loe_serve.evaluation.membership import Membership
from loe_serve.model.model import Model
from loe_serve.model.sample import Sample
from loe_serve.model.values import Flags


@dataclass(frozen=True)
class DataSummary:
    """Facts about the rows that a model was evaluated on."""

    rows: int
    is_weighted: bool
    is_training_data: bool
    """Whether the model's stored counts came from these very rows, in training or its last edit."""
    unseen: Mapping[str, int]
    """For each used feature that has any, the number of rows with a value unseen in training."""
    unresolved_rows: int = 0
    """The rows that were left out because their status is unresolved. `rows` excludes them."""
    training_rows: int = 0
    """Those of `rows` that the model learned from or was counted on."""
    held_out_rows: int = 0
    """Those of `rows` that were held out from training."""
    training_rows_set_aside: int = 0
    """The file's training rows that were left out of the evaluation. `rows` excludes them."""
    is_split_exact: bool = True
    """False if the file is only partly the training file, so that those counts are upper limits."""
    absent_columns: tuple[str, ...] = ()
    """The columns that the file would need for training and held-out rows to be told apart."""


def summarise_data(
    model: Model,
    sample: Sample,
    data_fingerprint: str,
    met: Membership,
    evaluated: Flags,
    unresolved_rows: int,
) -> DataSummary:
    """Describe `sample`, which holds the `evaluated` rows of those that `met` describes."""
    counted_on = [model.training.data_fingerprint, *(edit.data_fingerprint for edit in model.edits)]
    is_counted = data_fingerprint in counted_on
    training_rows = len(sample) if is_counted else int(met.training[evaluated].sum())
    is_reordered = met.is_exact and training_rows == len(sample) == model.target.totals.total_rows
    unseen = sample.columns.count_unseen()
    return DataSummary(
        rows=len(sample),
        is_weighted=bool((sample.weights != 1).any()),
        is_training_data=data_fingerprint == counted_on[-1] or (is_reordered and not is_counted),
        unseen={f.name: unseen[f.name] for f in model.used if unseen[f.name]},
        unresolved_rows=unresolved_rows,
        training_rows=training_rows,
        held_out_rows=0 if is_counted else int(met.held_out[evaluated].sum()),
        training_rows_set_aside=int((~evaluated).sum()),
        is_split_exact=met.is_exact or is_counted or not met.known_share,
        absent_columns=met.absent,
    )
