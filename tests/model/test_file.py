import hashlib
import os
import subprocess
import sys
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from loe_serve import Model, ModelError, load
from loe_serve.model.clauses import Clause, Range
from loe_serve.model.envelope import seal, unseal
from tests import strategies


def test_save_load_save_gives_the_same_bytes(loan_model, loan_model_path, tmp_path):
    loaded = load(loan_model_path)
    assert loaded == loan_model
    replace(loaded).save(tmp_path / "again.loe")  # a copy, so it is serialised anew
    data = loan_model_path.read_bytes()
    assert (tmp_path / "again.loe").read_bytes() == data
    assert loaded.digest == hashlib.sha256(data[52:]).hexdigest()


@given(strategies.models)
def test_any_rule_set_survives_the_file(model):
    assert Model.from_bytes(model.to_bytes()) == model


def flipped(data, position):
    return data[:position] + bytes([data[position] ^ 1]) + data[position + 1 :]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: b"", "truncated"),
        (lambda data: data[:5], "truncated"),
        (lambda data: data[:30], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: flipped(data, 200), "altered"),
        (lambda data: seal(unseal(data)[1], version=1), "altered"),
        (lambda data: flipped(data, 15), "altered"),
        (lambda data: flipped(data, 30), "altered"),
        (lambda data: data + b"\n", "altered"),
        (lambda data: b"income,outcome\n1,bad\n", "not a loe-serve model"),
        (lambda data: seal(unseal(data)[1], version=9), "version 9 .* reads up to 2"),
        (lambda data: seal(b"\xff\xff", 1), "invalid model"),
    ],
)
def test_a_bad_file_says_what_is_wrong(loan_model, tmp_path, damage, message):
    path = tmp_path / "bad.loe"
    path.write_bytes(damage(loan_model.to_bytes()))
    with pytest.raises(ModelError, match=f"bad.loe: .*{message}"):
        load(path)


@settings(max_examples=150)
@given(st.data())
def test_a_resealed_payload_is_refused_or_works(loan_model, loan_book, data):
    payload = bytearray(unseal(loan_model.to_bytes())[1])
    payload[data.draw(st.integers(0, len(payload) - 1))] = data.draw(st.integers(0, 255))
    try:
        model = Model.from_bytes(seal(bytes(payload), 1))
    except ModelError:
        return
    assert len(model.decide_table(model.read(loan_book.head(5))).outputs) == 5


def with_first_rule(model, **changes):
    return replace(model, rules=(replace(model.rules[0], **changes), *model.rules[1:]))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda m: replace(m, rules=(*m.rules[-2::-1], m.rules[-1])), "rank order"),
        (lambda m: replace(m, rules=m.rules[:1] + m.rules), "appears twice"),
        (lambda m: replace(m, rules=(), league=None), "it has no rules"),
        (lambda m: with_first_rule(m, clauses=()), "no clause"),
        (lambda m: with_first_rule(m, clauses=(Clause("age", Range()),)), "unknown feature 'age'"),
        (lambda m: with_first_rule(m, clauses=(Clause("job", Range()),)), "range for a category"),
        (lambda m: with_first_rule(m, clauses=(Clause("job", categories=("x",)),)), "value 'x'"),
        (lambda m: with_first_rule(m, clauses=(Clause("debt_ratio", Range(2, 1)),)), "empty range"),
        (lambda m: with_first_rule(m, output=m.rules[0].output[::-1]), "most probable"),
        (lambda m: with_first_rule(m, precision=0.5), "counts do not give"),
    ],
)
def test_an_invalid_model_is_refused_on_saving(loan_model, tmp_path, edit, message):
    with pytest.raises(ModelError, match=message):
        edit(loan_model).save(tmp_path / "m.loe")
    assert list(tmp_path.iterdir()) == []


def test_an_interrupted_save_keeps_the_old_file(loan_model, tmp_path, monkeypatch):
    path = tmp_path / "m.loe"
    path.write_bytes(b"old")

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        loan_model.save(path)
    assert [(p.name, p.read_bytes()) for p in tmp_path.iterdir()] == [("m.loe", b"old")]


def test_loading_needs_numpy_and_protobuf_only(loan_model_path):
    script = (
        "import sys, loe_serve; m = loe_serve.load(sys.argv[1]);"
        "m.predict([{f.name: None for f in m.required}]); print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, loan_model_path]
    modules = set(
        subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    )
    assert "numpy" in modules
    assert not modules & {"sklearn", "pandas", "numba", "onnx", "pydantic", "scipy", "grpc"}
