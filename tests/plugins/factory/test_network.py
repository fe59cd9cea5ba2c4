"""The factory under a network list."""

import tempfile
from pathlib import Path

import pytest

from support import need
from support.processes import run_as
from treadle_plugins import SlotGuard


@pytest.mark.parametrize("user", ["root", "ordinary"])
@pytest.mark.parametrize(
    ("loopback", "gate", "page"), [("shared", "pass", "broken"), ("own", "fail", "fine")]
)
def test_a_broken_page_lands_only_while_the_loopback_is_shared(user, loopback, gate, page):
    need("bwrap")
    need("curl")
    with tempfile.TemporaryDirectory() as folder:
        assert run_as(user, Path(folder), "support.broken_page", loopback) == {"gates": [gate], "page": page}


async def test_a_task_is_set_up_saved_and_landed_under_an_empty_list(shop):
    shop.add(one="echo one > one.txt")
    await shop.drain(guard=SlotGuard(network=[]), setup=["git status"])
    assert "one.txt" in shop.files()
