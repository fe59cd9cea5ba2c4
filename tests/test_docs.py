"""Every Python and TOML example in the docs runs, and every link leads somewhere."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from support.command import environment
from treadle import Config

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# Engine() checks each hook, so a plugin that an example only defines is loaded too.
LOAD_ITS_PLUGINS = """
import inspect as _inspect, treadle as _treadle, treadle._hooks.plugin as _plugin
for _cls in [c for c in list(vars().values()) if isinstance(c, type) and c.__module__ == "__main__"]:
    _options = _inspect.signature(_cls).parameters.values()
    if _plugin.is_plugin(_cls) and all(option.default is not option.empty for option in _options):
        _treadle.Engine([_cls()], run_dir=".")
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def examples(language):
    return [
        pytest.param(page, block, id=f"{page.stem}-{n}")
        for page in PAGES
        for n, block in enumerate(blocks(page, language), 1)
    ]


def lay_out(page, folder):
    """An example that starts with a file's name in a comment is there for the page's others."""
    for block in [
        *blocks(page, "python"),
        *blocks(page, "toml"),
        *blocks(page, "markdown"),
        *blocks(page, "json"),
    ]:
        if named := re.match(r"(?:#|<!--) ([\w./-]+\.\w+)\b.*\n", block):
            (folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (folder / named[1]).write_text(block[named.end() :])


@pytest.mark.parametrize(("page", "block"), examples("python"))
def test_a_python_example_runs(tmp_path, page, block):
    lay_out(page, tmp_path)
    is_test = re.search(r"^(async )?def test_", block, re.MULTILINE)
    (tmp_path / "example.py").write_text(block if is_test else block + LOAD_ITS_PLUGINS)
    argv = [sys.executable, *(["-m", "pytest"] if is_test else []), "example.py"]
    done = subprocess.run(argv, cwd=tmp_path, env=environment(tmp_path), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(("page", "block"), examples("toml"))
def test_a_toml_example_loads(tmp_path, page, block):
    assert tomllib.loads(block)
    if not re.match(r"# (?!treadle\.toml)[\w./-]+\.toml", block):
        lay_out(page, tmp_path)
        (tmp_path / "treadle.toml").write_text(block)
        Config.read(tmp_path).engine()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
