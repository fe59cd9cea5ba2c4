import os

import pytest

from support.newcomer import Newcomer


@pytest.fixture
def person(tmp_path, monkeypatch):
    """This process gets their environment too, so that nothing here sees the machine's own sign-ins."""
    person = Newcomer(tmp_path)
    for name in set(os.environ) - {"PYTEST_CURRENT_TEST", "CI"}:
        monkeypatch.delenv(name)
    for name, value in person.env.items():
        monkeypatch.setenv(name, value)
    return person
