"""Runs `loe` in this process, through its real entry point."""

import contextlib
import io
import warnings
from dataclasses import dataclass
from unittest.mock import patch

from loe_serve.cli.main import main


@dataclass
class Result:
    """A command's exit status, and what it printed on stdout and stderr."""

    code: int
    out: str
    err: str


def loe(*arguments, expect=0):
    """Run one command, and assert that its exit status is `expect`, unless that is None."""
    out, err = io.StringIO(), io.StringIO()
    with (
        patch("sys.argv", ["loe", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        warnings.catch_warnings(),
    ):
        try:
            main()
        except SystemExit as exit:
            result = Result(exit.code or 0, out.getvalue(), err.getvalue())
    assert expect in (result.code, None), result
    return result
