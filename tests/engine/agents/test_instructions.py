import re
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from support.backends import BACKENDS
from support.engines import engine_in
from treadle import Sandbox
from treadle._agents.instructions import repository_instructions
from treadle.backends import Abilities
from treadle.backends.scripted.stub import server
from treadle.testing import Say

ONE_OF_EACH = [one for one in BACKENDS if one.id in ("anthropic", "claude-own", "gemini", "opencode")]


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


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def given(slot, hidden=()):
    agent = SimpleNamespace(cwd=slot, slot=slot, sandbox=Sandbox(hidden=hidden))
    return "\n\n".join(repository_instructions(agent))


@pytest.mark.parametrize(
    "line", [r"@docs/a\ b.md", "See @docs/a.md.", "- (@./docs/a.md)\r\n", "**@docs/a.md#top**"]
)
def test_an_import_is_taken_as_people_type_it(tmp_path, line):
    put(tmp_path, {"CLAUDE.md": line, "docs/a.md": "imported", "docs/a b.md": "imported"})
    assert "imported" in given(tmp_path)


@pytest.mark.parametrize("text", ["Type `cat @a.md`", "```sh\n@a.md\n```", "~~~\n@a.md", "me@a.md", "@a\0"])
def test_code_and_addresses_import_nothing(tmp_path, text):
    put(tmp_path, {"CLAUDE.md": text, "a.md": "imported"})
    assert "imported" not in given(tmp_path)


def test_an_import_is_relative_to_its_file_and_a_cycle_is_read_once(tmp_path):
    put(tmp_path, {"CLAUDE.md": "@docs/a.md", "docs/a.md": "@b.md", "docs/b.md": "deep @../CLAUDE.md @a.md"})
    assert re.findall(r"from (\S+):", given(tmp_path)) == ["CLAUDE.md", "docs/a.md", "docs/b.md"]


@pytest.mark.parametrize("paths", ['\n  - "db/**"', " db/**"])
def test_a_rule_for_some_paths_names_them(tmp_path, paths):
    put(tmp_path, {".claude/rules/back/db.md": f"\ufeff---\r\npaths:{paths}\r\n---\r\nUse SQL."})
    assert re.fullmatch(r".* for files that match \"?db/\*\*\"?, from \S+:\n\nUse SQL\.", given(tmp_path))


def test_no_import_or_link_leads_to_a_secret_or_out_of_the_slot(tmp_path):
    slot = tmp_path / "slot"
    put(
        tmp_path, dict.fromkeys([".git/config", "notes.md", "more/a.md", "slot/key.md", "slot/.env"], "dummy")
    )
    put(
        slot,
        {
            "CLAUDE.md": f"Ours. @../notes.md @{tmp_path}/notes.md @key.md @.env",
            ".claude/rules/ok.md": "Ours.",
        },
    )
    links = {"AGENTS.md": "notes.md", ".claude/rules/more": "more", ".claude/rules/key.md": "slot/key.md"}
    for name, target in {**links, ".claude/rules/loop": "slot/.claude/rules"}.items():
        (slot / name).symlink_to(tmp_path / target)
    text = given(slot, hidden=[slot / "key.md"])
    assert (text.count("Ours."), "dummy" in text) == (2, False)


def test_files_that_do_not_fit_are_named(tmp_path):
    put(tmp_path, {f".claude/rules/{name}.md": "x" * 250_000 for name in "abc"})
    assert given(tmp_path).endswith("Read: .claude/rules/c.md")


@pytest.mark.parametrize("setup", ONE_OF_EACH, ids=lambda setup: setup.id)
async def test_imports_and_rules_reach_the_model_on_every_backend(tmp_path, setup, monkeypatch):
    files = {
        "docs/style.md": "Indent by three.",
        ".claude/CLAUDE.md": "Be terse.",
        ".claude/rules/db.md": "No ORM.",
    }
    put(tmp_path / "slot", {"CLAUDE.md": "@docs/style.md", **files})
    bodies, receive = [], server._receive

    async def noting(*args):
        request = await receive(*args)
        bodies.append(str(request.body))
        return request

    def script(prompt):
        yield Say("Done.")

    monkeypatch.setattr(server, "_receive", noting)
    async with setup.engine(script, [], tmp_path) as engine:
        await engine.api.agent.spawn("Work.", slot=tmp_path / "slot")
        await engine.idle()
    assert any(all(text in body for text in files.values()) for body in bodies)
