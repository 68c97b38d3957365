import re

import pytest

from tests.workbench.conftest import MODELS


@pytest.mark.parametrize("model", MODELS)
def test_every_page_opens_for_every_kind_of_model(start, model):
    bench = start(model)
    navigation = re.search("<nav.*?</nav>", bench.request("GET", "/history").text, re.S)[0]
    paths = re.findall('href="(/[a-z]+)"', navigation)
    assert bench.request("GET", "/").headers["location"] == paths[0]
    for path in [*paths, "/findings", "/history/saving"]:
        answer = bench.request("GET", path)
        assert answer.status == 200, path
        assert 'role="alert"' not in answer.text, path
