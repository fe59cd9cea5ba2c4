"""A probe that is named by its file. The one in docs/recipes.md is run by the tests of the docs."""

import pytest

from treadle import SetupError
from treadle_probes.runner import load_probe

HALF_A_PROBE = """
from treadle import on


class Half:
    def prepare(self, trial):
        return []

    @on("session.start")
    async def start(self, api, e, next):
        await next(e)
"""


def test_a_plugin_that_is_no_probe_is_refused_with_what_it_lacks(tmp_path):
    (tmp_path / "half.py").write_text(HALF_A_PROBE)
    with pytest.raises(
        SetupError, match=r"half\.py holds a plugin that is no probe: it lacks script, verdict"
    ):
        load_probe(str(tmp_path / "half.py"))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SetupError, match=r"gone\.py"):
        load_probe(str(tmp_path / "gone.py"))
