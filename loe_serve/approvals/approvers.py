"""Decides whether enough trusted approvers have signed a model."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from loe_serve.approvals.files import files_beside, read_approvals
from loe_serve.approvals.signatures import fingerprint, is_genuine
from loe_serve.audit.checkpoints import read_public_key
from loe_serve.errors import AuditError, DataError, NotApprovedError
from loe_serve.v1.audit_pb2 import Approval

_PROBLEMS_SHOWN = 5


@dataclass(frozen=True)
class Approvers:
    """The trusted public keys, and how many of them must approve a model."""

    key_names: dict[bytes, str]
    """The name of each key's file, less its suffix, by the key."""
    needed: int

    def approvals_of(self, model_file: Path, digest: str) -> list[Approval]:
        """Check the approvals beside a model's file, as `accept` does."""
        offered, problems = [], []
        for file in files_beside(model_file):
            try:
                offered += read_approvals(file)
            except (DataError, OSError) as error:
                problems.append(str(error))
        return self.accept(str(model_file), digest, offered, problems)

    def accept(
        self, label: str, digest: str, offered: Iterable[Approval], problems: Iterable[str] = ()
    ) -> list[Approval]:
        """The approvals that count for a digest, each with the name of its key.

        No two have the same key or the same approver. If they are too few, a NotApprovedError
        names the model by `label`, and gives `problems` and why each approval was left out.
        """
        accepted, reasons = list[Approval](), list(problems)
        of_digest = [approval for approval in offered if approval.model_digest == digest]
        for approval in sorted(of_digest, key=lambda approval: -approval.time_us):
            if objection := self._objection(approval, accepted):
                reasons.append(f"the approval by {approval.approver[:50]!r} {objection}")
            else:
                accepted.append(Approval.FromString(approval.SerializeToString()))
                accepted[-1].key_name = self.key_names[approval.public_key]
        if len(accepted) < self.needed:
            shortfall = (
                f"{label} is not approved: digest {digest[:12]} needs {self.needed} "
                f"approval{'s' * (self.needed > 1)} and has {len(accepted)}"
            )
            raise NotApprovedError("; ".join([shortfall, *reasons[:_PROBLEMS_SHOWN]]))
        return accepted[::-1]

    def _objection(self, approval: Approval, accepted: list[Approval]) -> str:
        """Why an approval does not count beside those already accepted, or "" if it does."""
        key_name, claimed = self.key_names.get(approval.public_key), _folded(approval.approver)
        if key_name is None:
            return f"has the key {fingerprint(approval)}, which is not among the approvers"
        if not is_genuine(approval):
            return "was altered after it was signed"
        if claimed != _folded(key_name) and claimed in map(_folded, self.key_names.values()):
            return f"was signed with the key of {key_name!r}"
        for other in accepted:
            if other.public_key == approval.public_key or _folded(other.approver) == claimed:
                return "repeats the key or the name of another"
        return ""


def key_files(folder: Path) -> list[Path]:
    """The files in a folder of public keys. Hidden files and folders are skipped."""
    return sorted(file for file in folder.iterdir() if file.name[0] != "." and file.is_file())


def read_approvers(folder: Path, needed: int) -> Approvers:
    """Read a folder in which every file is a public key. There must be at least `needed` keys."""
    key_names: dict[bytes, str] = {}
    for file in key_files(folder):
        try:
            key = read_public_key(file).public_bytes_raw()
        except AuditError as error:
            raise DataError(f"{error}; keep only public keys in the approvers' folder") from None
        name = file.stem.encode(errors="replace").decode()
        key_names.setdefault(key, name)
    if len(key_names) < needed:
        raise DataError(
            f"{folder} holds too few public keys: it has {len(key_names)} different "
            f"ones, and a model needs the approval of {needed}"
        )
    return Approvers(key_names, needed)


def _folded(name: str) -> str:
    """A name without its case, spaces and punctuation, so that "A. Lee" and "a-lee" are one."""
    return "".join(filter(str.isalnum, name.casefold())) or name
