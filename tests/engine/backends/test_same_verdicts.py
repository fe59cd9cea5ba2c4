"""One suite of guards, in one run of each backend."""

from dataclasses import dataclass

import pytest

from support import records
from support.backends import BACKENDS, Client
from treadle import Verdict, on
from treadle.testing import Call, Say


@dataclass
class Answer:
    count: int


class Guards:
    """They are written as a newcomer would write them, and would crash on input that fails the schema."""

    @on("tool.check", tool=("Write", "Edit"))
    async def keep_tests(self, api, e, next):
        return Verdict(deny="KEPT") if e.path.is_relative_to(e.slot / "tests") else await next(e)

    @on("tool.check", tool=("Read", "Glob", "Grep"))
    async def hide_vault(self, api, e, next):
        return Verdict(deny="HIDDEN") if e.path.is_relative_to(e.slot / "vault") else await next(e)

    @on("tool.check", tool="Bash")
    async def no_push(self, api, e, next):
        return Verdict(deny="NO PUSH") if "git push" in e.input["command"] else await next(e)


@pytest.mark.parametrize("setup", [s for s in BACKENDS if not isinstance(s, Client)], ids=lambda s: s.id)
async def test_guards_give_the_same_verdicts_and_the_answer_has_its_type(setup, tmp_path):
    slot = tmp_path / "slot"
    for folder in ("tests", "vault"):
        (slot / folder).mkdir(parents=True)
        (slot / folder / "a.txt").write_text("old\n")
        (slot / f"to-{folder}").symlink_to(folder)
    cases = [
        (Call("Write", file_path="tests/b.txt", content="x"), "KEPT"),
        (Call("Write", file_path=str(slot / "vault/../tests/b.txt"), content="x"), "KEPT"),
        (Call("Write", file_path="to-tests/b.txt", content="x"), "KEPT"),
        (Call("Write", file_path="tests-too.txt", content="x"), None),
        (Call("Read", file_path="tests/a.txt"), None),
        (Call("Edit", file_path="./tests/a.txt", old_string="old", new_string="new"), "KEPT"),
        (Call("Read", file_path="to-vault/a.txt"), "HIDDEN"),
        (Call("Grep", pattern="old", path="vault"), "HIDDEN"),
        (Call("Glob", pattern="vault/*.txt"), "HIDDEN"),
        (Call("Glob", pattern="*.txt"), None),
        (Call("Bash", command="git push"), "NO PUSH"),
    ]
    read = {}

    def script(prompt):
        for call, _ in cases:
            yield call
        read["no command"] = yield Call("Bash", description="It has no command.")
        read["no path"] = yield Call("Write", content="x")
        read["correction"] = yield Say('{"count": "two"}')
        yield Say('{"count": 2}')

    async with setup.engine(script, [Guards()], tmp_path) as engine:
        agent = await engine.api.agent.spawn("Work.", slot=slot, output=Answer)
        done = await engine.api.agent.wait(agent.id)

    results = records(tmp_path / "run", "tool.result")[: len(cases)]
    assert [(r["deny"], r["isError"]) for r in results] == [(verdict, False) for _, verdict in cases]
    assert records(tmp_path / "run", "hook.error") == []
    assert "command" in read["no command"] and "file_path" in read["no path"]
    assert "count:" in read["correction"]
    assert (done.outcome, done.output) == ("done", Answer(2))
