"""`loe check`: look for flaws in a model and, given applicants, in its treatment of groups."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.options import ModelFile
from loe_serve.cli.output import escaped, print_json
from loe_serve.cli.review.group_flags import (
    BandsFlag,
    GroupFlag,
    MinImpactRatioFlag,
    ReferenceFlag,
    group_specs,
)
from loe_serve.cli.table_command import read_options
from loe_serve.errors import DataError
from loe_serve.tables.options import ReadOptions

if TYPE_CHECKING:
    from loe_serve.evaluation.fairness.concerns import Concern
    from loe_serve.evaluation.fairness.results import Fairness

_GROUP_READ = "group-read"


def check(
    model: ModelFile,
    data: Annotated[
        Path | None,
        typer.Argument(metavar="[DATA]", help="Applicants, for --group. They need no outcome."),
    ] = None,
    *,
    allow: Annotated[
        list[str] | None,
        typer.Option(
            help="Do not fail on: gap, unreachable, cut-off, direction, wording, cut-short, "
            "unproven or group-read."
        ),
    ] = None,
    group: GroupFlag = None,
    bands: BandsFlag = None,
    reference: ReferenceFlag = None,
    min_impact_ratio: MinImpactRatioFlag = None,
    weight: Annotated[str | None, typer.Option(help="A column of sample weights.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")] = False,
    context: typer.Context,
) -> None:
    """Look for gaps, unreachable parts, breached directions or missing wording. Exits 1 on any.

    With DATA and --group, also look for a group column that the model reads, and for an impact
    ratio below --min-impact-ratio.
    """
    from loe_serve.lending.review import checks
    from loe_serve.lending.review.findings import FindingKind
    from loe_serve.model.model import load

    kinds, reading = [*FindingKind, _GROUP_READ], read_options(context)
    if unknown := set(allow or ()) - set(kinds):
        raise DataError(f"--allow takes {', '.join(kinds)}; not {min(unknown)!r}")
    for_groups = (data, group, bands, reference, min_impact_ratio, weight)
    is_asked = any(given is not None for given in for_groups) or reading != ReadOptions()
    if is_asked and not (data and group):
        raise DataError("to compare groups, give both DATA and --group COLUMN")
    loaded = load(model)
    results: tuple[Fairness, ...] = ()
    breaches: tuple[Concern, ...] = ()
    if data:
        from loe_serve.operations.fairness import check_fairness

        specs = group_specs(group, bands, reference)
        results, breaches = check_fairness(
            loaded, data, reading, specs, min_impact_ratio, weight=weight
        )
    findings = checks.check(loaded)
    found = [*(finding.kind for finding in findings), *(breach.kind for breach in breaches)]
    blocking = [kind for kind in found if kind not in (allow or ())]
    if as_json:
        print_json([*(each.to_json() for each in findings), *map(_breach_json, breaches)])
    else:
        for line in (line for result in results for line in _impact_lines(result)):
            print(escaped(line))
        for finding in findings:
            print(escaped(f"{finding.kind}: {finding.text}"))
            for example in finding.examples:
                print(escaped(f"  for example {json.dumps(example, ensure_ascii=False)}"))
        for breach in breaches:
            print(escaped(f"{breach.kind}: {breach.text}"))
        print(f"{'FAILED' if blocking else 'OK'}: {len(found)} found, {len(blocking)} blocking")
    if blocking:
        raise typer.Exit(1)


def _breach_json(breach: "Concern") -> dict[str, object]:
    group = breach.group
    ratio = group.impact.ratio if group and group.impact else None
    return {
        "kind": breach.kind,
        "text": breach.text,
        "examples": [],
        "column": breach.column,
        "group": group.value if group else None,
        "impact_ratio": ratio.value if ratio else None,
    }


def _impact_lines(result: "Fairness") -> Iterator[str]:
    """A line for each group's approval rate and impact ratio, if the model has a policy."""
    from loe_serve.evaluation.fairness.results import ApprovalBasis
    from loe_serve.evaluation.fairness.splitting import group_name

    for group in result.groups:
        if group.impact is None or result.approval_basis is not ApprovalBasis.POLICY:
            return
        ratio = group.impact.ratio
        comparison = "the reference" if group.is_reference else "no impact ratio"
        if ratio and ratio.low is not None:
            comparison = f"impact ratio {ratio.value:.3f} ({ratio.low:.3f} to {ratio.high:.3f})"
        yield (
            f"{result.column} {group_name(group.value)}: {group.impact.approval_rate.value:.1%} of "
            f"{group.rows:,} approved, {comparison}{', few rows' if group.is_small else ''}"
        )
