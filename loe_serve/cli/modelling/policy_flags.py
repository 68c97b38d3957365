"""The flag that names a policy file, and the flags that override its common settings."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from loe_serve.lending.policy.config import PolicyConfig

ConfigFile = Annotated[Path | None, typer.Option(help="A policy in TOML; `loe init` writes one.")]
BadLabel = Annotated[str | None, typer.Option(help="The outcome that the bad rate counts.")]
ApproveUpTo = Annotated[
    float | None, typer.Option(help="Approve a rule with at most this bad rate.")
]
DeclineFrom = Annotated[float | None, typer.Option(help="Decline a rule with at least this one.")]


def read_policy(config: Path | None, **flags: object) -> "PolicyConfig":
    """Read the policy file, if there is one, and override its keys with the flags that were set."""
    from loe_serve.lending.policy.config import read_config, read_toml

    form = read_toml(config) if config else {}
    return read_config(form | {name: value for name, value in flags.items() if value is not None})
