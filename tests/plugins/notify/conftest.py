import pytest

from support.receivers import receiver


@pytest.fixture
def server():
    with receiver() as server:
        server.url = f"http://{server.address}/hooks/sesame-opens"
        yield server
