"""Reading columns of dates."""

import numpy as np
import pandas as pd
import pytest

from loe_serve.errors import DataError
from loe_serve.model.dates import read_dates

DAYS = pd.date_range("1999-11-20", periods=400, freq="9D") + pd.Timedelta("13:45:10")


def read(*cells, date_format=""):
    return read_dates(np.array(cells, dtype=object), "opened", date_format)[0]


@pytest.mark.parametrize(
    ("form", "unit"),
    [
        *((form, "D") for form in ("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%Y-%m-%dT%H:%M:%SZ")),
        *((form, "D") for form in ("%d/%m/%Y", "%m/%d/%Y %I:%M %p", "%d.%m.%Y", "%d-%b-%Y")),
        *((form, "D") for form in ("%B %d, %Y", "%d%b%Y")),
        *((form, "M") for form in ("%b-%Y", "%Y-%m", "%Y%m", "%m/%Y", "%B %Y")),
        ("%Y", "Y"),
    ],
)
def test_dates_are_read_back_as_pandas_wrote_them(form, unit):
    assert (read(*DAYS.strftime(form)) == DAYS.to_numpy().astype(f"datetime64[{unit}]")).all()


def test_quarters_numbers_and_gaps():
    days = read("2024Q3", None, "", "NA", 20240105.0, float("nan")).astype(str).tolist()
    assert days == ["2024-07-01", "NaT", "NaT", "NaT", "2024-01-05", "NaT"]


def test_an_ambiguous_column_is_refused_until_its_format_is_given():
    with pytest.raises(DataError, match="'01/02/2024' could be 2024-02-01 or 2024-01-02"):
        read("01/02/2024", "01/03/2024")
    assert str(read("01/02/2024", date_format="%m/%d/%Y")[0]) == "2024-01-02"
    assert str(read("Dec-15", date_format="%b-%y")[0]) == "2015-12-01"


@pytest.mark.parametrize(
    "cells",
    [("13/01/2024", "01/13/2024"), ("03/04/05",), ("Dec-15",), ("2024-02-30",), ("45123",), ("x",)],
)
def test_what_cannot_be_read_with_certainty_is_refused(cells):
    with pytest.raises(DataError, match="cannot be read as a date"):
        read(*cells)


@pytest.mark.parametrize("form", ["dmy", "%d/%m", "%Y%Y", "%Q"])
def test_a_format_without_one_year_is_refused(form):
    with pytest.raises(DataError, match="--date-format takes"):
        read("01/02/2024", date_format=form)
