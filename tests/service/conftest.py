import pytest

from tests.service.support import running, small_model


@pytest.fixture
def service(tmp_path):
    with running(small_model(), tmp_path / "audit.db") as started:
        yield started
