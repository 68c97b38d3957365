"""`loe alternatives`: search for models that approve groups of applicants more evenly."""

from pathlib import Path
from typing import Annotated

import typer

from loe_serve.cli.options import DataFile, ModelFile, check_output
from loe_serve.cli.output import note, print_json, progress_bars, warn
from loe_serve.cli.review.group_flags import BandsFlag, GroupFlag, ReferenceFlag, group_specs
from loe_serve.cli.table_command import read_options
from loe_serve.errors import DataError

# A written model whose approval rate is further than this from the fixed one gets a warning.
_NEAR_RATE = 0.02


def alternatives(
    model: ModelFile,
    data: DataFile,
    *,
    group: GroupFlag = None,
    bands: BandsFlag = None,
    reference: ReferenceFlag = None,
    approval_rate: Annotated[
        float | None, typer.Option(help="The share that every model approves; by default MODEL's.")
    ] = None,
    max_auc_loss: Annotated[
        float, typer.Option(help="The most AUC that the chosen alternative may give up.")
    ] = 0.01,
    candidates: Annotated[int, typer.Option(min=1, help="The most alternatives to train.")] = 10,
    retain: Annotated[
        list[str] | None, typer.Option(help="A feature that must not be dropped. Repeatable.")
    ] = None,
    reweigh: Annotated[
        bool, typer.Option(help="Also try training weights that even out the groups' bad rates.")
    ] = True,
    weight: Annotated[str | None, typer.Option(help="A column of sample weights.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=2**32, help="Decides how rows are divided.")] = 0,
    out: Annotated[Path | None, typer.Option(help="Write the chosen model to this file.")] = None,
    choose: Annotated[
        int | None, typer.Option(min=0, help="Write the alternative of this number instead.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the results as JSON.")] = False,
    context: typer.Context,
) -> None:
    """Search for models that rank about as well, and approve groups more evenly."""
    from loe_serve.cli.review.alternatives_text import alternatives_form, print_alternatives
    from loe_serve.evaluation.alternatives.search import SearchSettings
    from loe_serve.model.model import load
    from loe_serve.operations.alternatives import search_file

    if out:
        check_output(out, model, data)
    if choose is not None and not out:
        raise DataError("--choose says which model to write, so it needs --out")
    if choose is not None and choose > candidates:
        raise DataError(f"--choose {choose} is above --candidates, which is {candidates}")
    specs = group_specs(group, bands, reference)
    settings = SearchSettings(
        specs, approval_rate, max_auc_loss, candidates, retain or (), reweigh, seed
    )
    with progress_bars():
        found = search_file(load(model), data, read_options(context), settings, weight=weight)
    if as_json:
        print_json(alternatives_form(found))
    else:
        print_alternatives(found)
    if not out:
        return
    if choose is None and not found.chosen:
        raise DataError(f"no alternative qualifies, so {out} is not written; --choose names one")
    written = found.numbered(found.chosen if choose is None else choose)
    written.model.save(out)
    if abs((rate := written.reporting.own_approval_rate or 0) - found.approval_rate) > _NEAR_RATE:
        warn(
            f"its cut-off approves {rate:.1%} of the reporting rows, and not "
            f"{found.approval_rate:.1%}; `loe strategy` shows the rates that other cut-offs give"
        )
    note(f"wrote alternative {written.number} to {out}")
