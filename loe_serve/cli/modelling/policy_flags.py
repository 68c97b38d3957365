"""The flag that names a policy file, and the flags that override its common settings."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from loe_serve.lending.policy.config import PolicyConfig

ConfigFile = Annotated[Path | None, typer.Option(help="A policy in TOML; `loe init` writes one.")]
BadLabel = Annotated[
    list[str] | None, typer.Option(help="An outcome that the bad rate counts. Repeat it for more.")
]
Unresolved = Annotated[
    list[str] | None,
    typer.Option(help="A status with no outcome yet, such as Current. Its rows are left out."),
]
ApproveUpTo = Annotated[
    float | None, typer.Option(help="Approve a probability of default (PD) of at most this.")
]
DeclineFrom = Annotated[float | None, typer.Option(help="Decline a PD of at least this.")]
ApproveFromScore = Annotated[
    int | None, typer.Option(help="On a scorecard, approve this score and above.")
]
DeclineUpToScore = Annotated[
    int | None, typer.Option(help="On a scorecard, decline this score and below.")
]


def read_policy(config: Path | None, **flags: object) -> "PolicyConfig":
    """Read the policy file, if there is one, and override its keys with the flags that were set.

    A cut-off from a flag replaces the file's, whether that is a PD or a score.
    """
    from loe_serve.lending.policy.config import read_config

    overrides = {name: value for name, value in flags.items() if value is not None}
    return read_config(config or {}, overrides)
