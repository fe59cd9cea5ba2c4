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


def is_test(block):
    return re.search(r"^(async )?def test_", block, re.MULTILINE)


def is_run_by_a_test(page, block):
    named = re.match(r"# (\w+)\.py\n", block)
    tests = "".join(filter(is_test, blocks(page, "python")))
    return named and (named[1] == "conftest" or re.search(rf"from {named[1]} import|/{named[1]}\.py", tests))


def run_python(folder, *args):
    done = subprocess.run(
        [sys.executable, *args], cwd=folder, env=environment(folder), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.parametrize(
    ("page", "block"),
    [one for one in examples("python") if not is_test(one.values[1]) and not is_run_by_a_test(*one.values)],
)
def test_a_python_example_runs(tmp_path, page, block):
    lay_out(page, tmp_path)
    (tmp_path / "example.py").write_text(block + LOAD_ITS_PLUGINS)
    run_python(tmp_path, "example.py")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(map(is_test, blocks(page, "python")))], ids=lambda page: page.stem
)
def test_the_tests_on_a_page_pass(tmp_path, page):
    lay_out(page, tmp_path)
    for n, block in enumerate(filter(is_test, blocks(page, "python")), 1):
        (tmp_path / f"test_example_{n}.py").write_text(block)
    summary = run_python(tmp_path, "-m", "pytest", "--quiet").splitlines()[-1]
    assert re.match(r"\d+ passed in ", summary), "a test was skipped, or gave a warning"


@pytest.mark.parametrize(("page", "block"), examples("toml"))
def test_a_toml_example_loads(tmp_path, page, block):
    assert tomllib.loads(block)
    if not re.match(r"# (?!treadle\.toml)[\w./-]+\.toml", block):
        lay_out(page, tmp_path)
        (tmp_path / "treadle.toml").write_text(block)
        Config.read(tmp_path).engine()


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    """As GitHub and Gitea make them from the headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """Each link within the project, as its file and its anchor."""
    found = re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    return [((page.parent / file).resolve() if file else page, anchor) for file, anchor in found]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_readme_links_to_every_page():
    readme, *others = PAGES
    assert {page.resolve() for page in others} <= {file for file, _ in links(readme)}


def test_the_readme_names_every_extra():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert [name for name in extras if f"`{name}`" not in (ROOT / "README.md").read_text()] == []
