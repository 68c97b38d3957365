"""`loe audit verify`, `keygen` and `checkpoint`: check a log's hashes, and sign them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli.audit import options
from loe_serve.cli.audit.output import conclude, print_lines
from loe_serve.cli.output import counted, escaped
from loe_serve.errors import AuditError

if TYPE_CHECKING:
    from loe_serve.audit.checkpoints import Checkpoint
    from loe_serve.audit.verification import Verification


def verify(
    audit: options.Location,
    checkpoint: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also check the log against this checkpoint."),
    ] = None,
    public_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The public key of the checkpoint's signer.")
    ] = None,
) -> None:
    """Check every link, commitment, index, erasure, hold and model. Exits with 1 on any problem."""
    if checkpoint and public_key:
        from loe_serve.audit.checkpoints import read_checkpoint, read_public_key

        signed = read_checkpoint(checkpoint, read_public_key(public_key))
        _verify(audit, signed)
        print(f"The log holds all that was signed at {signed.time}")
    elif checkpoint or public_key:
        raise AuditError("give --checkpoint and --public-key together")
    else:
        _verify(audit, None)


def keygen(
    key: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the private key.")],
    public_key: Annotated[
        Path, typer.Option(metavar="FILE", help="Where to write the public key.")
    ],
) -> None:
    """Make an Ed25519 key pair for checkpoints or approvals."""
    from loe_serve.audit.checkpoints import write_key_pair

    write_key_pair(key, public_key)
    print(escaped(f"Wrote {key} and {public_key}. Keep {key} away from whoever can write the log."))


def checkpoint(
    audit: options.Location,
    key: Annotated[Path, typer.Option(metavar="FILE", help="The private key.")],
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="The file to write.")],
    previous: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="First check the log against this checkpoint."),
    ] = None,
) -> None:
    """Verify the log, then sign the end of every chain and the list of archived models."""
    from loe_serve.audit.checkpoints import read_checkpoint, read_private_key, write_checkpoint

    options.refuse_to_overwrite(out, audit, key)
    signer = read_private_key(key)
    signed = read_checkpoint(previous, signer.public_key()) if previous else None
    check = _verify(audit, signed)
    write_checkpoint(out, check.chain_ends, check.digests, signer)
    print(escaped(f"Signed {counted(check.chains, 'chain')} into {out}"))


def _verify(audit: str, signed: "Checkpoint | None") -> "Verification":
    """Print the log's faults and the verdict. Exit with 1 on a fault, or return the check."""
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.verification import Verification
    from loe_serve.cli.audit.fault_texts import fault_line

    with open_store(audit) as store:
        check = Verification(store, signed.ends, signed.models) if signed else Verification(store)
        problems = print_lines(map(fault_line, check))
    # Release events are counted apart, so that the records are those that `list` and `export` give.
    records = counted(check.records - check.release_events, "record")
    records += f" ({check.erased:,} erased)" if check.erased else ""
    counts = [records, counted(check.chains, "chain"), counted(check.models, "model")]
    if check.release_events:
        counts.append(counted(check.release_events, "release event"))
    conclude(problems, ", ".join(counts))
    return check
