"""`loe audit verify`, `replay`, `keygen` and `checkpoint`."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from loe_serve.cli import audit_options as options
from loe_serve.cli.audit_options import counted
from loe_serve.cli.output import plain
from loe_serve.errors import AuditError

if TYPE_CHECKING:
    from loe_serve.audit.records import Record
    from loe_serve.audit.verification import Head, Problem


def verify(
    audit: options.Location,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also hold the log to this checkpoint.")
    ] = None,
    public_key: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The key that the checkpoint must match.")
    ] = None,
) -> None:
    """Check every link, commitment, erasure and archived model. Exits with 1 on any problem."""
    if checkpoint and public_key:
        from loe_serve.audit.checkpoints import read_checkpoint, read_public_key

        signed = read_checkpoint(checkpoint, read_public_key(public_key))
        _verify(audit, signed.heads)
        print(f"The log holds all that was signed at {signed.time}")
    elif checkpoint or public_key:
        raise AuditError("give --checkpoint and --public-key together")
    else:
        _verify(audit, {})


def keygen(
    key: Annotated[Path, typer.Option(metavar="FILE", help="For the private key, which signs.")],
    public_key: Annotated[Path, typer.Option(metavar="FILE", help="For the public key.")],
) -> None:
    """Make an Ed25519 key pair for checkpoints."""
    from loe_serve.audit.checkpoints import write_key_pair

    write_key_pair(key, public_key)
    print(plain(f"Wrote {key} and {public_key}. Keep {key} away from whoever can write the log."))


def checkpoint(
    audit: options.Location,
    key: Annotated[Path, typer.Option(metavar="FILE", help="The private key.")],
    out: Annotated[Path, typer.Option(metavar="FILE", dir_okay=False, help="The checkpoint.")],
    previous: Annotated[
        Path | None, typer.Option(metavar="FILE", help="First hold the log to this checkpoint.")
    ] = None,
) -> None:
    """Verify the log, then sign the end of every chain."""
    from loe_serve.audit.checkpoints import read_checkpoint, read_private_key, write_checkpoint

    options.refuse_to_overwrite(out, audit, key)
    signer = read_private_key(key)
    heads = _verify(audit, read_checkpoint(previous, signer.public_key()).heads if previous else {})
    write_checkpoint(out, heads, signer)
    print(plain(f"Signed {counted(len(heads), 'chain')} into {out}"))


def replay(
    audit: options.Location,
    against: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="List the decisions that this model would change."),
    ] = None,
    rule: options.RuleId = None,
    model: options.ModelName = None,
    subject: options.Subject = None,
    since: options.Since = None,
    until: options.Until = None,
    request_id: options.RequestId = None,
) -> None:
    """Decide each recorded request again by its archived model. Exits with 1 if any differs."""
    from loe_serve.audit.filters import Filter
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.replay import Replay
    from loe_serve.service.archive import Archive

    with open_store(audit) as store:
        records = store.records(Filter(rule, model, subject, since, until, request_id))
        if against:
            _compare(records, against)
            return
        archive = Archive(store)
        run = Replay(records, archive.outcome, archive.payload)
        problems = _print_all(run)
    skipped = _skipped(run.refusals, run.erased)
    _conclude(problems, f"{counted(run.decisions, 'decision')} replayed, {skipped}")


def _verify(audit: str, signed: Mapping[str, "Head"]) -> dict[str, "Head"]:
    from loe_serve.audit.locations import open_store
    from loe_serve.audit.verification import Verification

    with open_store(audit) as store:
        check = Verification(store, signed)
        problems = _print_all(check)
    records = counted(check.records, "record")
    records += f" ({check.erased:,} erased)" if check.erased else ""
    _conclude(
        problems, f"{records}, {counted(check.chains, 'chain')}, {counted(check.models, 'model')}"
    )
    return check.heads


def _compare(records: Iterable["Record"], path: Path) -> None:
    from loe_serve import load
    from loe_serve.audit.replay import Comparison
    from loe_serve.service.answers import ServedModel
    from loe_serve.service.archive import outcome_by

    run = Comparison(records, partial(outcome_by, ServedModel(path.stem, load(path))))
    _print_all(run)
    compared = counted(run.decisions - run.undecided.total(), "decision")
    print(
        f"{run.changes.total():,} of {compared} would change; {_skipped(run.refusals, run.erased)}"
    )
    for change, count in run.changes.most_common():
        print(plain(f"  {count:,}  {change}"))
    for cause, count in run.undecided.most_common():
        print(plain(f"{counted(count, 'more decision')} could not be compared ({cause})"))


def _skipped(refusals: int, erased: int) -> str:
    also = f" and {counted(erased, 'erased decision')}" if erased else ""
    return f"{counted(refusals, 'refusal')}{also} skipped"


def _print_all(problems: Iterable["Problem"]) -> int:
    count = 0
    for problem in problems:
        print(plain(str(problem)))
        count += 1
    return count


def _conclude(problems: int, covered: str) -> None:
    if problems:
        print(f"FAILED: {counted(problems, 'problem')} ({covered})")
        raise typer.Exit(1)
    print(f"OK: {covered}")
