"""Prints a strategy, and a comparison with the incumbent."""

from typing import TYPE_CHECKING

from loe_serve.cli.output import console, escaped, table

if TYPE_CHECKING:
    from loe_serve.evaluation.incumbent import IncumbentComparison
    from loe_serve.evaluation.strategy_study import StrategyStudy
    from loe_serve.report.strategy_tables import Block


def print_study(study: "StrategyStudy") -> None:
    """Print the table of cut-offs, the choice, and the comparison if there is one."""
    from loe_serve.report.strategy_tables import strategy_blocks

    _print(strategy_blocks(study))
    if study.incumbent:
        print()
        print_comparison(study.incumbent)


def print_comparison(comparison: "IncumbentComparison") -> None:
    """Print the swap sets, the Ginis, and the bad rates at other approval rates."""
    from loe_serve.report.strategy_tables import incumbent_blocks

    _print(incumbent_blocks(comparison))


def _print(blocks: "list[Block]") -> None:
    for block in blocks:
        if isinstance(block, str):
            print(escaped(block))
            continue
        shown = table(*block.headers)
        for column in shown.columns[1:]:
            column.justify = "right"
        for line in block.lines:
            shown.add_row(*(cell.text for cell in line.cells))
        console().print("", shown, "", sep="")
