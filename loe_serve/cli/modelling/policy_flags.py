"""The policy file, and the flags that override its common settings."""

from pathlib import Path
from typing import Annotated, Any

import typer

ConfigFile = Annotated[Path | None, typer.Option(help="A policy in TOML; `loe init` writes one.")]
BadLabel = Annotated[str | None, typer.Option(help="The outcome that the bad rate counts.")]
ApproveUpTo = Annotated[
    float | None, typer.Option(help="Approve a rule with at most this bad rate.")
]
DeclineFrom = Annotated[float | None, typer.Option(help="Decline a rule with at least this one.")]


def policy_form(config: Path | None, **flags: object) -> dict[str, Any]:
    from loe_serve.lending.policy.config import read_config, read_toml

    form = read_toml(config) if config else {}
    form |= {name: value for name, value in flags.items() if value is not None}
    return read_config(form).model_dump(exclude_defaults=True)
