"""A field that somebody adds to `Sandbox`, and handles nowhere, must not fail open."""

from dataclasses import dataclass, fields

import pytest

from treadle import ProcessError, Sandbox
from treadle._events import sandbox
from treadle._process.runner import run
from treadle._process.sandboxes import KINDS


@dataclass(frozen=True, kw_only=True)
class Grown(Sandbox):
    devices: tuple[str, ...] | None = None


def test_every_kind_has_a_module():
    assert set(KINDS) == set(sandbox.KINDS)


def test_every_field_is_taken_by_some_kind():
    taken = {name for kind in KINDS.values() for name in kind.FIELDS}
    assert taken == {field.name for field in fields(Sandbox)}


@pytest.mark.parametrize("kind", KINDS)
async def test_no_kind_runs_a_command_while_it_would_ignore_a_field(tmp_path, kind):
    grown = Grown(kind=kind, writable=[tmp_path], devices=())
    with pytest.raises(ProcessError, match="cannot enforce `devices`"):
        await run(["true"], cwd=tmp_path, env={}, sandbox=grown)


@pytest.mark.parametrize("method", [Sandbox.within, Sandbox.over])
def test_a_field_without_a_rule_is_never_passed_over(method):
    with pytest.raises(TypeError, match="devices has no rule"):
        method(Grown(), Grown(devices=()))


def test_a_blank_sandbox_over_another_loses_nothing_of_it(tmp_path):
    paths = {name: [tmp_path / name] for name in ("writable", "protected", "hidden")}
    base = Sandbox(kind="bwrap", env={"A": "1"}, hidden_env=("B",), pass_env=("C",), note="Why.", **paths)
    assert Sandbox().over(base) == base
