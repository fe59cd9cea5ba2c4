import pytest

from treadle.backends.builtin import asking


@pytest.fixture(autouse=True)
def short_waits_between_retries(monkeypatch):
    monkeypatch.setattr(asking, "FIRST_WAIT", 0.001)
