import pytest

from support.factory import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)
