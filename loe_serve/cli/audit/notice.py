"""`loe audit notice`: fills the lender's template with the reasons of one decision."""

from pathlib import Path
from typing import Annotated

import typer

from loe_serve.cli.audit import options
from loe_serve.cli.audit.export import private_file
from loe_serve.cli.output import note, warn


def notice(
    decision_id: str,
    audit: options.Location,
    template: Annotated[
        Path,
        typer.Option(
            metavar="FILE",
            envvar="LOE_NOTICE_TEMPLATE",
            help="Your letter, as a Jinja template of text or HTML.",
        ),
    ],
    settings: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="NAME=TEXT",
            help="A value that the log lacks, such as the applicant's name. Repeat it for several.",
        ),
    ] = None,
    out: options.Out = None,
) -> None:
    """Fill your own template with the reasons that a decision was answered with."""
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.notice import check_is_readable_decision, fill_notice, is_markup_file
    from loe_serve.audit.story import read_story
    from loe_serve.service.runtime.archive import Archive

    fields = _fields(settings or [])
    if out:
        options.refuse_to_overwrite(out, audit, template)
    with open_store(audit) as store:
        story = read_story(store, decision_id)
        check_is_readable_decision(story.record)
        answer = Archive(store).response(story.record, trace=False)
    as_markup = out is not None and is_markup_file(out)
    filled = fill_notice(template, story, answer, fields, as_markup=as_markup)
    for warning in filled.warnings:
        warn(warning)
    if out is None:
        print(filled.text, end="")
        return
    with private_file(out) as stream:
        stream.write(filled.text)
    note(f"Wrote {out}")


def _fields(settings: list[str]) -> dict[str, str]:
    """The values of --set, by name."""
    fields: dict[str, str] = {}
    for setting in settings:
        name, has_text, text = setting.partition("=")
        if not has_text or not name.isidentifier():
            raise typer.BadParameter(f"give NAME=TEXT, not {setting!r}", param_hint="--set")
        if name in fields:
            raise typer.BadParameter(f"{name} is given twice", param_hint="--set")
        fields[name] = text
    return fields
