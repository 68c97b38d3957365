"""The flags for gains and losses, the incumbent and unknown outcomes, which commands share.

A command declares those that it offers, under the parameter names that `book_settings` reads.
"""

from typing import TYPE_CHECKING, Annotated, Literal

import typer

from loe_serve.cli.output import warn_ignored

if TYPE_CHECKING:
    from loe_serve.operations.applicants import BookSettings

Gain = Annotated[
    str | None,
    typer.Option(metavar="AMOUNT", help="What a good loan earns: 120, a column, or 0.1*COLUMN."),
]
Loss = Annotated[
    str | None, typer.Option(metavar="AMOUNT", help="What a bad loan loses, written as --gain is.")
]
IncumbentName = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The lender's present scores or decisions.")
]
IncumbentHigher = Annotated[
    Literal["safer", "riskier"] | None,
    typer.Option(help="What a higher incumbent score means. By default the outcomes must show it."),
]
IncumbentCutOff = Annotated[
    float | None, typer.Option(metavar="SCORE", help="The worst score that the incumbent approves.")
]
IncumbentApproves = Annotated[
    list[str] | None,
    typer.Option(metavar="VALUE", help="A value of the incumbent's column that is an approval."),
]
DeclinedHaveOutcomes = Annotated[
    bool,
    typer.Option(
        "--declined-have-outcomes", help="The outcomes of those whom it declined are real."
    ),
]
Parcel = Annotated[
    float | None,
    typer.Option(metavar="MULTIPLE", help="Count unknown outcomes at this times the bad rate."),
]
Weight = Annotated[str | None, typer.Option(help="A column of sample weights.")]
HeldOut = Annotated[
    bool, typer.Option("--held-out", help="Leave out the rows that the model was trained on.")
]


def book_settings(context: typer.Context) -> "BookSettings":
    """The settings that these flags of the running command ask for."""
    from loe_serve.evaluation.incumbent import Higher
    from loe_serve.operations.applicants import BookSettings
    from loe_serve.operations.incumbent_column import IncumbentColumn

    given = context.params.get
    higher, approves = given("incumbent_higher"), tuple(given("incumbent_approves") or ())
    cut_off, have_outcomes = given("incumbent_cut_off"), bool(given("declined_have_outcomes"))
    column = None
    if (name := given("incumbent")) is not None:
        direction = Higher(higher) if higher else None
        column = IncumbentColumn(name, direction, cut_off, approves, have_outcomes)
    else:
        warn_ignored(
            "without --incumbent",
            incumbent_higher=higher,
            incumbent_cut_off=cut_off,
            incumbent_approves=approves or None,
            declined_have_outcomes=have_outcomes,
        )
    amounts = given("gain"), given("loss")
    return BookSettings(given("weight"), *amounts, column, given("parcel"), bool(given("held_out")))
