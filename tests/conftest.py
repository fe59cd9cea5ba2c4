import gc

import pytest

# At the default threshold, the collector spends seconds on the libraries that the tests import.
gc.set_threshold(50_000)


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session")
def anyio_backend():
    return "asyncio"
