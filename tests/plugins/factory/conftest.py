import pytest

from support.factory import Shop
from support.postgres import running_server


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)


@pytest.fixture
def postgres():
    with running_server() as server:
        yield server
