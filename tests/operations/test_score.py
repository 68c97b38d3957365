"""Scoring a file as a library call."""

import io

import pandas as pd
import pytest

from loe_serve import DataError
from loe_serve.operations.score import ScoreSettings, ScoreSummary, score_file
from loe_serve.tables.options import ReadOptions


def score(model, frame, folder, **settings):
    frame.to_csv(folder / "d.csv", index=False)
    out = io.StringIO()
    summary = score_file(model, folder / "d.csv", ReadOptions(), ScoreSettings(**settings), out)
    return summary, pd.read_csv(io.StringIO(out.getvalue()))


def test_the_summary_covers_every_chunk(loan_book, loan_model, tmp_path, monkeypatch):
    monkeypatch.setattr("loe_serve.tables.delimited._BLOCK_BYTES", 1 << 12)
    book = loan_book.head(400).assign(monthly_income=None)
    book.loc[200:, "credit_score"] = None  # It is empty in the last chunks, but not in the file.
    summary, scored = score(loan_model, book, tmp_path, carry=("outcome",))
    assert summary == ScoreSummary(400, {"credit_score": 200}, ("monthly_income",))
    assert list(scored) == ["outcome", "prediction", "rule_id", "match", "probability"]
    assert scored["outcome"].tolist() == book["outcome"].tolist()


def test_a_short_file_has_no_empty_inputs(loan_book, loan_model, tmp_path):
    summary, _ = score(loan_model, loan_book.head(9).assign(monthly_income=None), tmp_path)
    assert summary.empty_inputs == ()


def test_a_carried_column_cannot_take_the_name_of_a_result(loan_book, loan_model, tmp_path):
    with pytest.raises(DataError, match="--carry match"):
        score(loan_model, loan_book.head(5).assign(match=1), tmp_path, carry=("match",))
