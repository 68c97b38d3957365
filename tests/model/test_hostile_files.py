"""Model files whose envelope is valid and whose content is not. The fuzzer found some of them."""

from pathlib import Path

import pytest

from loe_serve import Model
from loe_serve.errors import ModelError
from loe_serve.model.envelope import seal, unseal
from loe_serve.model.parts import check_part_count
from loe_serve.v1 import model_pb2
from tests.commands import loe

RELEASED = Path(__file__).parent.parent / "released" / "0.1.0"


def released(name):
    return model_pb2.Model.FromString(unseal((RELEASED / f"{name}.loe").read_bytes())[1])


def test_a_file_of_empty_rules_is_refused_before_it_is_parsed():
    empty_rule = model_pb2.Model(rules=[{}]).SerializeToString()
    with pytest.raises(ModelError, match="limit of 50,000 rules"):
        Model.from_bytes(seal(empty_rule * 10_000_000, 1))


def test_empty_parts_are_counted_at_any_depth():
    message = model_pb2.Model(league={"experts": [{"tree": {"nodes": [{}] * 80_000}}]})
    with pytest.raises(ModelError, match="parts, the limit for a file of its size"):
        Model.from_bytes(seal(message.SerializeToString(), 1))


def test_a_large_real_tree_is_within_the_limit():
    league = released("regression-league").league
    tree = league.experts[0].tree if league.experts[0].tree.nodes else league.surrogates[0]
    large = model_pb2.Model(league={"surrogates": [tree] * 12_000}).SerializeToString()
    assert len(large) > 1_000_000
    check_part_count(large)


@pytest.mark.parametrize("text", ["", "[" * 5000, "9" * 5000], ids=["empty", "deep", "long"])
def test_a_setting_that_is_not_json_is_refused(text):
    message = released("lending")
    message.training.settings[0].json = text
    with pytest.raises(ModelError, match="is not JSON"):
        Model.from_bytes(seal(message.SerializeToString(), 1))


def test_a_tree_with_a_leaf_that_nobody_reaches_can_be_shown(tmp_path):
    message = released("tree-league")
    root, *others = message.league.experts[0].tree.nodes
    for node in (root, *(node for node in others if node.HasField("clause"))):
        node.clause.CopyFrom(model_pb2.Clause(feature="housing", categories=["rent"]))
    (path := tmp_path / "m.loe").write_bytes(seal(message.SerializeToString(), 1))
    assert "housing has no possible value" in loe("show", path).out
