"""What `model.read` can hold of the results of the CLI's own tools."""

from dataclasses import replace

import pytest

from support import records
from support.claude import play
from treadle import Engine, SpawnError, on
from treadle.testing import Call

SECRET = "QWERTYUIOP-ASDFGHJKLZ"


class Redactor:
    @on("model.read")
    async def mask(self, api, e, next):
        return await next(replace(e, text=e.text.replace(SECRET, "[gone]")))


async def test_half_a_secret_at_the_clis_own_cut_is_not_shown(tmp_path):
    (tmp_path / "f").write_text(SECRET.ljust(29_990, ".") + SECRET + "." * 40_000)
    read = []

    def script(prompt):
        read.append((yield Call("Bash", command="cat ../f")))

    assert (await play(tmp_path, script, Redactor())).outcome == "done"
    assert "[gone]" in read[0] and "The whole output is in" in read[0] and SECRET[:8] not in read[0]
    assert any("cannot screen all" in note["text"] for note in records(tmp_path / "run", "note"))


async def test_a_secret_in_a_failed_command_is_read_neither_now_nor_after_a_resume(tmp_path):
    (tmp_path / "f").write_text(SECRET)
    read = []

    def script(prompt):
        read.append((yield Call("Bash", command="echo harmless; false")))
        read.append((yield Call("Bash", command="cat f; false")))

    async with Engine(
        [Redactor()], run_dir=tmp_path / "run", cwd=tmp_path, backend="claude", model=script
    ) as engine:
        agent = await engine.api.agent.spawn("Work.")
        assert (await engine.api.agent.wait(agent.id)).outcome == "hook_failed"
        assert "cannot go on" in (await engine.api.session.send(agent.id, "Again.")).deny
        with pytest.raises(SpawnError, match="would not let the model read"):
            await engine.api.agent.spawn("Again.", resume_from=agent.id)
    [only] = read
    assert "harmless" in only
