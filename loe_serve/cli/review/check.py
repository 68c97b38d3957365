"""`loe check`: look for flaws in a model, without any data."""

import json
from typing import Annotated

import typer

from loe_serve.cli.options import ModelFile
from loe_serve.cli.output import escaped, print_json
from loe_serve.errors import DataError


def check(
    model: ModelFile,
    allow: Annotated[
        list[str] | None,
        typer.Option(
            help="Do not fail on: gap, unreachable, cut-off, direction, wording, cut-short or "
            "unproven."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")] = False,
) -> None:
    """Look for gaps, unreachable parts, breached directions or missing wording. Exits 1 on any."""
    from loe_serve.lending.review import checks
    from loe_serve.lending.review.findings import FindingKind
    from loe_serve.model.model import load

    if unknown := set(allow or ()) - set(FindingKind):
        raise DataError(f"--allow takes {', '.join(FindingKind)}; not {min(unknown)!r}")
    findings = checks.check(load(model))
    blocking = [finding for finding in findings if finding.kind not in (allow or ())]
    if as_json:
        print_json([finding.to_json() for finding in findings])
    else:
        for finding in findings:
            print(escaped(f"{finding.kind}: {finding.text}"))
            for example in finding.examples:
                print(escaped(f"  for example {json.dumps(example, ensure_ascii=False)}"))
        print(f"{'FAILED' if blocking else 'OK'}: {len(findings)} found, {len(blocking)} blocking")
    if blocking:
        raise typer.Exit(1)
