import pytest

from loe_serve import load
from loe_serve.workbench.sentences import sentence
from tests.lending.desk import Desk


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return load(Desk(tmp_path_factory.mktemp("desk")).path)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("there is nothing to undo", "There is nothing to undo."),
        ("It is a sentence.", "It is a sentence."),
        ("debt must be a number", "debt must be a number."),
        ("debts differ", "Debts differ."),
        ("max_reasons: 4 -> 3", "max_reasons: 4 -> 3."),
        ("new.loe already exists", "new.loe already exists."),
        ("rules {0} and {1} become one", "Rule 1 and rule 2 become one."),
        ("changed {0} to {1}: age > 3", "Changed rule 1, which is now rule 2: age > 3."),
        ("changed {1} to {1}: age > 3", "Changed rule 2: age > 3."),
        ("there is no rule r000000000", "There is no rule r000000000."),
    ],
)
def test_a_message_becomes_a_sentence_and_names_keep_their_spelling(model, text, expected):
    assert sentence(text.format(*(rule.id for rule in model.rules)), model) == expected
