import pytest

from support.guarded import Yard


@pytest.fixture
def yard(tmp_path):
    return Yard(tmp_path)
