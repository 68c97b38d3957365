"""The commands of docs/upgrading.md work on the log of release 0.1.0."""

import re
import shlex
from pathlib import Path

import pytest

from tests.commands import loe
from tests.conftest import ROOT
from tests.released.logs import copy_log

RELEASE = Path(__file__).parent / "0.1.0"


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
def test_the_steps_migrate_a_log_and_keep_all_that_was_signed(
    store, request, tmp_path, monkeypatch
):
    url = request.getfixturevalue("postgres").new_database() if store == "postgres" else None
    log = copy_log(RELEASE, tmp_path, url)
    monkeypatch.chdir(tmp_path)
    loe("audit", "keygen", "--key", "audit.key", "--public-key", "audit.pub")
    page = (ROOT / "docs" / "upgrading.md").read_text()
    printed = "".join(
        loe(*shlex.split(command.replace("$LOG", str(log)))).out
        for command in re.findall(r"^ +loe (.*)", page, re.MULTILINE)
    )
    assert "Migrated the log from format 1" in printed
    assert "The log holds all that was signed" in printed
