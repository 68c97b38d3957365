"""Commands that stream need no more memory for a large input than for a small one."""

import pandas as pd
import pytest

from tests.commands import loe
from tests.lending.support import GOOD, lender
from tests.memory import with_peak_bytes
from tests.monitoring.support import record


def peak_of(out, *command):
    _, peak = with_peak_bytes(lambda: loe(*command, "--out", out))
    return peak


@pytest.mark.parametrize(("form", "header_lines"), [("jsonl", 0), ("csv", 1)])
def test_an_export_does_not_grow_with_the_log(tmp_path, form, header_lines):
    def peak(count):
        log, out = tmp_path / f"{count}.db", tmp_path / f"{count}.{form}"
        record(log, lender(), [(GOOD, count)])
        found = peak_of(out, "audit", "export", "--audit", log, "--format", form)
        assert len(out.read_text().splitlines()) == count + header_lines
        return found

    peak(1)  # The first run imports the command's modules, which must not be measured.
    assert peak(1_100) + 200_000 > peak(3_100)


def test_predict_does_not_grow_with_the_file(loan_book, loan_model_path, tmp_path, monkeypatch):
    monkeypatch.setattr("loe_serve.tables.delimited._BLOCK_BYTES", 1 << 16)
    # Loading reserves a buffer of this size, which would hide any smaller peak.
    monkeypatch.setattr("loe_serve.model.model.MAX_MODEL_BYTES", 1 << 18)

    def peak(copies):
        data, out = tmp_path / f"{copies}.csv", tmp_path / f"scored-{copies}.csv"
        pd.concat([loan_book] * copies).to_csv(data, index=False)
        found = peak_of(out, "predict", loan_model_path, data)
        assert len(out.read_text().splitlines()) == copies * len(loan_book) + 1
        return found

    peak(1)  # The first run imports the command's modules, which must not be measured.
    assert peak(2) + 400_000 > peak(10)
