import re
import signal
import subprocess
import sys
import urllib.request

import pytest

from tests.commands import loe


def test_the_command_serves_its_printed_address_until_ctrl_c(trained, tmp_path):
    files, draft = trained("rules"), tmp_path / "elsewhere.draft"
    flags = "--group", "sex", "--gain", "100", "--loss", "500", "--draft", draft
    command = [sys.executable, "-m", "loe_serve", "workbench", files.model, files.data, *flags]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            address = process.stdout.readline().split()[-1]
            assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{32}", address)
            browser = urllib.request.build_opener(
                urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor()
            )
            with browser.open(address) as answer:
                text = answer.read().decode()
        finally:
            process.send_signal(signal.SIGINT)
        _, errors = process.communicate()
    assert "Lowest impact ratio" in text
    assert "needs --gain" not in text
    assert process.returncode == 0
    assert errors == f"Edits are kept in {draft}. Ctrl-C stops the workbench.\n"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (("--audit", "absent.db"), "absent.db"),
        (("--group", "absent"), "absent"),
        (("--target", "absent"), "absent"),
        (("--gain", "100"), "both --gain and --loss"),
    ],
)
def test_a_wrong_flag_is_refused_at_the_start(trained, tmp_path, monkeypatch, flags, cause):
    monkeypatch.chdir(tmp_path)
    files = trained("rules").copied_to(tmp_path)
    assert cause in loe("workbench", files.model, files.data, *flags, expect=1).err
    assert list(tmp_path.iterdir()) == [files.model]
