"""`loe approve`, and a server that serves only what its approvers have signed."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from loe_serve.approvals.approvers import read_approvers
from loe_serve.approvals.files import approve, read_approvals
from loe_serve.audit.checkpoints import write_key_pair
from loe_serve.errors import DataError, NotApprovedError
from tests.commands import loe
from tests.service.support import APPLICANT, constant_model, eventually, running_from

OLD, NEW = constant_model("good"), constant_model("bad")


class Lender:
    """A folder of models, and three keys of which `risk` and `validation` are trusted."""

    def __init__(self, root):
        self.root, self.audit = root, root / "audit.db"
        self.models, self.keys = root / "models", root / "approvers"
        self.file = self.models / "loans.loe"
        self.models.mkdir()
        self.keys.mkdir()
        for name, folder in (("risk", self.keys), ("validation", self.keys), ("other", root)):
            write_key_pair(root / f"{name}.key", folder / f"{name}.pub")
        OLD.save(self.file)

    def approve(self, key, by=None, note="", file=None):
        key_file = self.root / f"{key}.key"
        loe("approve", file or self.file, "--key", key_file, "--by", by or key, "--note", note)

    def accepted(self, needed=1):
        return read_approvers(self.keys, needed).approvals_of(self.file, OLD.digest)

    def serving(self, **settings):
        settings |= {"approvers": self.keys, "reload_seconds": 0.02}
        return running_from(self.models, self.audit, **settings)


@pytest.fixture
def lender(tmp_path):
    return Lender(tmp_path)


def live(service):
    return service.client.decide(APPLICANT).model_digest


def is_failing(service):
    return service.server.runtime.registry.is_failing


def test_an_approval_leaves_the_model_alone_and_names_its_key(lender):
    before = lender.file.read_bytes()
    lender.approve("risk", "Head of Risk", "minute 12")
    (approval,) = lender.accepted()
    assert (approval.approver, approval.key_name) == ("Head of Risk", "risk")
    assert approval.note == "minute 12"
    assert lender.file.read_bytes() == before


@pytest.mark.parametrize(
    ("signers", "cause"),
    [
        ([("risk", "one"), ("risk", "two")], "needs 2 approvals and has 1"),
        ([("risk", "A. B"), ("validation", "a-b")], "repeats the key or the name"),
        ([("risk", "risk"), ("other", "other")], "not among the approvers"),
        ([("risk", "Validation"), ("validation", "two")], "signed with the key of 'risk'"),
    ],
)
def test_two_approvers_are_two_trusted_keys_under_their_own_names(lender, signers, cause):
    for key, name in signers:
        lender.approve(key, name)
    with pytest.raises(NotApprovedError, match=cause):
        lender.accepted(2)


def test_a_copy_of_a_key_or_of_an_approval_counts_once(lender):
    lender.approve("risk")
    shutil.copy(lender.models / "loans.loe.approvals", lender.models / "copy.approvals")
    shutil.copy(lender.keys / "risk.pub", lender.keys / "second.pub")
    assert len(lender.accepted()) == 1
    with pytest.raises(DataError, match="too few public keys"):
        lender.accepted(3)


@pytest.mark.parametrize("field", ["approver", "note", "time_us", "model_digest"])
def test_the_signature_covers_every_field(lender, field):
    lender.approve("risk")
    file = lender.models / "loans.loe.approvals"
    form = json.loads(file.read_text())
    digest = NEW.digest if field == "model_digest" else OLD.digest
    form["approvals"][0][field] = digest if field == "model_digest" else "7"
    file.write_text(json.dumps(form))
    with pytest.raises(NotApprovedError, match="altered"):
        read_approvers(lender.keys, 1).approvals_of(lender.file, digest)


def test_approvals_made_at_once_are_all_kept(lender):
    with ThreadPoolExecutor() as pool:
        names = ["risk", "validation", "other"] * 3
        list(pool.map(lambda name: approve(lender.file, lender.root / f"{name}.key", name), names))
    assert len(read_approvals(lender.models / "loans.loe.approvals")) == 3


@pytest.mark.parametrize(
    "damage", ["", "[]", '{"format": "loe-approvals-1", "approvals": [3]}', "\0"]
)
def test_a_damaged_file_is_named_and_never_overwritten(lender, damage):
    (file := lender.models / "loans.loe.approvals").write_text(damage)
    refused = loe("approve", lender.file, "--key", lender.root / "risk.key", "--by", "x", expect=1)
    assert "is not a file of approvals" in refused.err
    assert file.read_text() == damage
    with pytest.raises(NotApprovedError, match="is not a file of approvals"):
        lender.accepted()


@pytest.mark.parametrize("name", [" ", "a\x1b[0m", "\udcff", "n" * 201])
def test_a_name_must_be_readable(lender, name):
    refused = loe("approve", lender.file, "--key", lender.root / "risk.key", "--by", name, expect=1)
    assert "printable" in refused.err


def test_an_unapproved_model_does_not_start_and_leaves_no_log(lender):
    with pytest.raises(NotApprovedError), lender.serving():
        pass
    assert not lender.audit.exists()


def test_an_unapproved_file_does_not_stop_the_approved_ones(lender):
    lender.approve("risk")
    NEW.save(lender.models / "next.loe")
    with lender.serving() as service:
        assert live(service) == OLD.digest
        assert is_failing(service)


def test_the_old_model_stays_until_enough_have_signed_and_can_be_put_back(lender, caplog):
    lender.approve("risk")
    lender.approve("validation")
    with lender.serving(min_approvals=2) as service:
        NEW.save(lender.file)
        lender.approve("risk", note="minute 12")
        eventually(lambda: any("has 1" in str(vars(r).get("facts")) for r in caplog.records))
        assert live(service) == OLD.digest
        assert is_failing(service)
        lender.approve("validation")
        eventually(lambda: live(service) == NEW.digest)
        assert not is_failing(service)
        OLD.save(lender.file)
        eventually(lambda: live(service) == OLD.digest)
    assert "by risk (key risk): minute 12" in loe("audit", "releases", "--audit", lender.audit).out


def test_a_restart_restores_the_approved_model_only_while_its_key_is_trusted(lender):
    lender.approve("risk")
    with lender.serving():
        pass
    NEW.save(lender.file)
    (lender.models / "loans.loe.approvals").unlink()
    with lender.serving() as service:
        assert live(service) == OLD.digest
    (lender.keys / "risk.pub").unlink()
    with pytest.raises(NotApprovedError), lender.serving():
        pass


def test_a_model_served_before_approvals_were_required_is_not_restored(lender):
    with running_from(lender.models, lender.audit):
        pass
    with pytest.raises(NotApprovedError), lender.serving():
        pass


def test_keys_are_read_again(lender):
    lender.approve("risk")
    with lender.serving() as service:
        (lender.keys / "risk.pub").unlink()
        eventually(lambda: is_failing(service))
        (lender.keys / "validation.pub").unlink()
        NEW.save(lender.file)
        for key in ("validation", "other"):
            lender.approve(key)
        assert live(service) == OLD.digest
        (lender.root / "other.pub").rename(lender.keys / "other.pub")
        eventually(lambda: live(service) == NEW.digest)
    started = loe("audit", "releases", "--audit", lender.audit, "--model", NEW.digest, "--json")
    (approval,) = json.loads(started.out.splitlines()[0])["approvals"]
    assert approval["key_name"] == "other"
