from contextlib import nullcontext

from support.engines import engine_in
from treadle.backends import Abilities


class Mirror:
    """A plugin's own backend, which answers with its system prompt."""

    name, abilities = "mirror", Abilities()

    def __init__(self):
        self.backends = [self]

    def check(self, model, env, sandbox):
        return ()

    def conversation(self, host):
        self.host = host
        return self

    def connect(self):
        return nullcontext()

    async def reply(self, text):
        return self.host.system_prompt()


async def test_the_system_prompt_holds_the_repositorys_instructions_and_nothing_outside_it(tmp_path):
    deep = tmp_path / "repo/pkg"
    deep.mkdir(parents=True)
    (tmp_path / "repo/.git").mkdir()
    (tmp_path / "CLAUDE.md").write_text("outside")
    (tmp_path / "repo/CLAUDE.md").write_bytes(b"\xef\xbb\xbfroot rule")
    (deep / "AGENTS.md").write_text("package rule")
    (deep / "CLAUDE.md").symlink_to(tmp_path / "CLAUDE.md")
    async with engine_in(tmp_path, Mirror(), backend="mirror") as engine:
        agent = await engine.api.agent.spawn("go", cwd=deep, instructions="Be brief.")
        parts = (await engine.api.agent.wait(agent.id)).answer.split("\n\n")
    assert parts[::2] == ["Be brief.", "root rule", "package rule"]
