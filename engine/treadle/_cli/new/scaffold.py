"""Filling in the template of a plugin package."""

import re
import shlex
import sys
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from string import Template

from treadle._errors import SetupError

_NAME = re.compile(r"[a-z][a-z0-9]*([-_][a-z0-9]+)*")
_NAME_LIMIT = 40
# The fixture adds a plugin named `pytest`, and `treadle run` one named `terminal`.
_RESERVED = ("engine", "pytest", "terminal")
_FILES = {
    "pyproject": "pyproject.toml",
    "readme": "README.md",
    "gitignore": ".gitignore",
    "plugin": "src/$module/__init__.py",
    "tests": "tests/test_plugin.py",
}


def write(name: str) -> list[Path]:
    if len(name) > _NAME_LIMIT or not _NAME.fullmatch(name):
        raise SetupError(
            f"{name!r:.60} cannot name a plugin. Start with a letter, and use up to {_NAME_LIMIT} "
            "lower-case letters, digits and single hyphens, as in no-push."
        )
    folder, module = Path(name), f"treadle_{name.replace('-', '_')}"
    if name in (*_RESERVED, *entry_points(group="treadle.plugins").names) or find_spec(module):
        raise SetupError(f"the name {name!r} is taken by something that is installed. Choose another.")
    written = []
    try:
        if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
            raise SetupError(f"{name} exists already, and is not an empty folder")
        for source, target in _FILES.items():
            template = (Path(__file__).with_name("template") / f"{source}.txt").read_text(encoding="utf-8")
            path = folder / Template(target).substitute(module=module)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(Template(template).substitute(name=name, module=module), encoding="utf-8")
            written.append(path)
    except OSError as error:
        raise SetupError(f"cannot write {error.filename or name}: {error.strerror}") from None
    return written


def next_steps(name: str, written: list[Path]) -> str:
    """The commands name this very Python, because a plugin is found only beside the Treadle that loads it."""
    python = shlex.quote(sys.executable)
    install = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    files = "".join(f"  {path}\n" for path in written)
    return (
        f"Wrote:\n{files}\nInstall it beside Treadle, and test it:\n"
        f"  cd {name}\n  {install} -e . pytest\n  {python} -m pytest\n\n"
        f"To load it, add [plugins.{name}] to a project's treadle.toml."
    )
