"""From a project that has never seen Treadle to a merged task, with no network."""

import json
import re
import sys
import tomllib

import pytest

from support import need, toolchains

AGENT = """
from treadle.testing import Call, Say

def work(prompt):
    yield Call("Edit", file_path={file!r}, old_string="a + b", new_string="a - b")
    complaint = yield Say("Done.")
    assert "adds_up" in complaint, complaint
    yield Call("Edit", file_path={file!r}, old_string="a - b", new_string="b + a")
"""


def first_merge(person, file):
    """The agent first breaks the code, which only a gate that tests the slot can see."""
    person.commit()
    (person.home / "agent.py").write_text(AGENT.format(file=file))
    person.treadle("init")
    config = person.project / "treadle.toml"
    config.write_text(
        re.sub(r"(?m)^# model = .*", 'model = "script:../home/agent.py:work"', config.read_text())
    )
    person.treadle("task", "add", "Swap the operands.")
    assert "1 merged" in person.treadle("factory", "--until-idle")
    assert "b + a" in person.run("git", "show", f"HEAD:{file}")
    assert person.run("git", "diff", "--name-only", "HEAD~").split() == [file]
    assert person.run("git", "status", "--porcelain") == "?? treadle.toml\n"


def test_a_uv_project_gets_to_a_merge_with_no_edit_but_the_model(person):
    uv = need("uv")
    person.run(uv, "init", "--lib", "--name", "sums", "--python", sys.executable, "--no-pin-python")
    test = "class Test(TestCase):\n    def test_adds_up(self):\n        assert add(1, 2) == 3\n"
    person.write(
        {
            "src/sums/__init__.py": "def add(a, b):\n    return a + b\n",
            "tests/test_sums.py": f"from unittest import TestCase\nfrom sums import add\n{test}",
        }
    )
    person.run(uv, "sync")
    first_merge(person, "src/sums/__init__.py")


def test_an_npm_project_gets_to_a_merge_with_no_edit_but_the_model(person):
    manifest = {"name": "app", "scripts": {"test": "node --test"}, "dependencies": {"sums": "file:sums"}}
    check = 'require("node:assert").equal(require("sums")(1, 2), 3)'
    person.write(
        {
            ".gitignore": "node_modules\n",
            "package.json": json.dumps(manifest),
            "sums/package.json": '{"name": "sums", "version": "1.0.0"}',
            "sums/index.js": "module.exports = (a, b) => a + b;\n",
            "app.test.js": f'require("node:test")("adds_up", () => {check});\n',
        }
    )
    person.run(need("npm"), "install")
    first_merge(person, "sums/index.js")


@pytest.mark.parametrize("name", ["pnpm", "pnpm 10", "yarn classic"])
def test_the_proposed_set_up_leaves_no_old_code_in_a_kept_node_modules(person, name):
    person.env |= toolchains.QUIET
    toolchains.put_on_path(person, name)
    manifest = {
        "name": "app",
        "scripts": {"test": "true", "postinstall": "cp schema node_modules/.generated"},
        "dependencies": {"sums": "file:./sums"},
    }
    person.write(
        {
            ".gitignore": "node_modules\n",
            "package.json": json.dumps(manifest),
            "sums/package.json": '{"name": "sums", "version": "1.0.0"}',
            **dict.fromkeys(["schema", "sums/index.js"], "old"),
        }
    )
    person.run(name.split()[0], "install")
    person.commit()
    person.treadle("init")
    factory = tomllib.loads((person.project / "treadle.toml").read_text())["plugins"]["factory"]
    assert factory["keep"] == ["node_modules"]
    person.run("sh", "-ec", *factory["setup"])

    for file in ("schema", "sums/index.js"):
        (person.project / file).unlink()  # As in a fresh clone, no hard link leads to the new file.
        person.write({file: "new"})
    person.run("sh", "-ec", *factory["setup"])

    assert person.run("cat", "node_modules/.generated", "node_modules/sums/index.js") == "newnew"
