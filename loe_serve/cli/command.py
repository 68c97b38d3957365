"""The base class of every command. It warns of a flag that is repeated but takes one value."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand, TyperOption

from loe_serve.cli.output import warn


class Command(TyperCommand):
    """A command that says so when a later flag overrides an earlier one."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Parse the arguments, and warn of each flag of which only the last use counts."""
        # Only the parser's own result lists every use of a flag. It consumes the list it is given.
        _, _, used = self.make_parser(ctx).parse_args(list(args))
        remaining = super().parse_args(ctx, args)
        for flag, times in Counter(used).items():
            if times > 1 and isinstance(flag, TyperOption) and _keeps_only_the_last(flag):
                # The values are not shown, because one may be a URL with a password.
                names = " or ".join([*flag.opts, *flag.secondary_opts])
                warn(f"{names} is given {times} times, and only the last one counts")
        return remaining


def _keeps_only_the_last(flag: TyperOption) -> bool:
    """False for a flag that collects values, and for a switch that has no opposite."""
    return not flag.multiple and (not flag.is_flag or bool(flag.secondary_opts))
