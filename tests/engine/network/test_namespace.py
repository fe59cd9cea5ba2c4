from contextlib import closing

import pytest

from treadle import ProcessError
from treadle._process.namespace import NamespaceMaker


async def test_a_port_that_is_taken_inside_is_named():
    with closing(NamespaceMaker()) as maker, closing(await maker.make([80])) as namespace:  # noqa: SIM117
        with pytest.raises(ProcessError, match=r"127\.0\.0\.1:80: Address already in use"):
            await maker.listen(namespace, [80])


async def test_a_helper_that_has_died_is_replaced():
    with closing(NamespaceMaker()) as maker:
        (await maker.make()).close()
        helper, _ = maker._helper
        helper.kill()
        helper.wait()
        with closing(await maker.make([80])) as namespace:
            assert namespace.listeners[80].getsockname() == ("127.0.0.1", 80)
