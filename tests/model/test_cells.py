import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from loe_serve.model.cells import Cells
from tests import strategies


@given(strategies.models, st.lists(strategies.rows, min_size=1, max_size=20))
def test_a_clause_holds_for_a_value_exactly_when_it_holds_in_its_cell(model, rows):
    clauses = [clause for rule in model.rules for clause in rule.clauses]
    columns = model.read(rows)
    for clause in clauses:
        feature = model.by_name[clause.feature]
        cells = Cells.cut_by(feature, clauses)
        found = [cells.index(row[feature.name]) for row in rows]
        assert found == cells.indices(columns[feature.name]).tolist()
        assert np.isin(found, cells.holding(clause)).tolist() == clause.mask(columns).tolist()
        assert cells.clause(cells.holding(clause)) == clause


def test_a_long_column_gets_the_cells_that_its_values_get_one_by_one(loan_model, loan_book):
    for feature in loan_model.features:
        if feature.is_number:
            column = loan_book[feature.name].to_numpy(float)
            cells = Cells(feature, feature.profile.marks[::3])
            values = [None if np.isnan(value) else value for value in column.tolist()]
            assert cells.indices(column).tolist() == [*map(cells.index, values)]


def test_the_profile_gives_each_cells_training_rows(loan_model, loan_book):
    columns = loan_model.read(loan_book)
    for feature in loan_model.used:
        cells = Cells(feature, feature.profile.marks[5::20])
        counted = np.bincount(cells.indices(columns[feature.name]), minlength=len(cells))
        assert cells.training_rows == counted.tolist()
