"""`loe init`, `loe recourse` and `loe check`."""

import json
from pathlib import Path
from typing import Annotated, Any

import typer

from loe_serve.cli.options import DataFile, ModelFile, check_output, reads_a_table
from loe_serve.cli.output import note, plain, warn
from loe_serve.errors import DataError
from loe_serve.files import atomic_write, read_text
from loe_serve.tables.options import ReadOptions

_MOST_LABELS = 20


@reads_a_table
def init(
    data: DataFile,
    *,
    target: Annotated[
        str | None, typer.Option(help="The outcome; by default the last column.")
    ] = None,
    out: Annotated[Path, typer.Option(help="The policy file to write.")] = Path("loe.toml"),
    reading: ReadOptions,
) -> None:
    """Write a commented lending policy to start from."""
    from loe_serve.lending.starter import likely_codes, starter
    from loe_serve.model.values import number_text
    from loe_serve.tables.table import Table
    from loe_serve.tables.training import read_training_table

    check_output(out)
    if out.exists():
        raise DataError(f"{out} exists and may hold your work; remove it, or give another --out")
    target = target or next(name for name in reversed(Table(data, reading).names) if name)
    table = read_training_table(data, reading, target=target)
    if not 2 <= len(set(table.target.tolist())) <= _MOST_LABELS:
        raise DataError(f"{target!r} does not look like a loan's outcome; name that with --target")
    for warning in table.warnings:
        warn(warning)
    for name, column in table.columns.items():
        if column.dtype != object and (codes := likely_codes(column)):
            note(f"{name}: likely special codes {', '.join(map(number_text, codes))}")
    with atomic_write(out) as stream:
        stream.write(starter(table.columns, table.target, table.warnings).encode())
    note(f"wrote {out} for the target {target!r}; edit it, then pass it to `loe train --config`")


def recourse(
    model: ModelFile,
    applicant: Annotated[str, typer.Argument(help="Features as a JSON object, or a file of one.")],
    max_options: Annotated[int, typer.Option(min=1, help="The most alternatives to give.")] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")] = False,
) -> None:
    """Show an applicant's action and reasons, and what would be approved. Nothing is audited."""
    from loe_serve.lending.advisor import Advisor
    from loe_serve.model.model import load

    loaded = load(model)
    advisor, decision = Advisor(loaded), loaded.decide(_applicant(applicant))
    (reasons, basis), found = advisor.reasons(decision), advisor.recourse(decision, max_options)
    if as_json:
        form = {
            "action": decision.action,
            "reasons": [reason._asdict() for reason in reasons],
            "reason_basis": basis,
            "options": [vars(option) for option in found.options],
            "cut_short": found.cut_short,
        }
        print(json.dumps(form, indent=2, ensure_ascii=False))
        return
    print(decision.action)
    for number, reason in enumerate(reasons, start=1):
        print(plain(f"Reason {number}: {reason.text} [{reason.code}]"))
    for option in found.options:
        changes = (
            f"{n} from {_shown(decision.row[n])} to {_shown(v)}" for n, v in option.changes.items()
        )
        print(plain(f"Approved with {' and '.join(changes)}"))
    if reasons and not found.options:
        why = "the search reached its bound" if found.cut_short else "none would be approved"
        print(f"No recourse by the features that the policy marks changeable: {why}")


def check(
    model: ModelFile,
    allow: Annotated[
        list[str] | None,
        typer.Option(help="Do not fail on: gap, unreachable, direction, wording or cut-short."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, for programs.")] = False,
) -> None:
    """Look for gaps, hidden rules, breached directions and missing wording. Exits with 1 on any."""
    from loe_serve.lending import checks
    from loe_serve.model.model import load

    if unknown := set(allow or ()) - set(checks.Fault):
        raise DataError(f"--allow takes {', '.join(checks.Fault)}; not {min(unknown)!r}")
    findings = checks.check(load(model))
    blocking = [finding for finding in findings if finding.kind not in (allow or ())]
    if as_json:
        print(json.dumps([vars(finding) for finding in findings], indent=2, ensure_ascii=False))
    else:
        for finding in findings:
            print(plain(f"{finding.kind}: {finding.text}"))
            for example in finding.examples:
                print(plain(f"  for example {json.dumps(example, ensure_ascii=False)}"))
        print(f"{'FAILED' if blocking else 'OK'}: {len(findings)} found, {len(blocking)} blocking")
    if blocking:
        raise typer.Exit(1)


def _applicant(given: str) -> dict[str, Any]:
    try:
        features = json.loads(given if given.lstrip().startswith("{") else read_text(given))
    except json.JSONDecodeError as error:
        raise DataError(f"the applicant is not JSON: {error}") from None
    if not isinstance(features, dict):
        raise DataError('the applicant must be a JSON object, such as {"income": 5200}')
    return features


def _shown(value: float | str | None) -> str:
    from loe_serve.model.values import text_form

    return "missing" if value is None else str(text_form(value))
