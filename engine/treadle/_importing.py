"""Importing the code that a user names: plugins and scripts."""

import secrets
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType

from treadle._errors import SetupError, describe, unknown


def load_module(where: str, cwd: Path) -> ModuleType:
    """A file, given by a path that ends in `.py`, or else a module by name."""
    with importing(where):
        return _load_file(cwd / Path(where).expanduser()) if where.endswith(".py") else import_module(where)


@contextmanager
def importing(where: str) -> Iterator[None]:
    """Turn whatever an import raises into a `SetupError` that names the line, or else `where`."""
    try:
        yield
    except SyntaxError as error:
        raise SetupError(f"{error.filename}:{error.lineno}: SyntaxError: {error.msg}") from error
    except (Exception, SystemExit) as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.name == "<module>"]
        place = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else where
        raise SetupError(f"{place}: {describe(error)}") from error


def attribute(module: ModuleType, name: str) -> object:
    if not hasattr(module, name):
        names = [name for name in vars(module) if not name.startswith("_")]
        raise SetupError(f"{module.__file__}: {unknown('name', name, names)}")
    return getattr(module, name)


def _load_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise SetupError(f"there is no file {path}")
    # With a name of its own, the module shadows no installed one, and two engines share no state.
    name = f"treadle_file_{secrets.token_hex(4)}.{path.stem}"
    spec = spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = module_from_spec(spec)
    try:
        # Unlike an import, this leaves no bytecode in the project.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    except BaseException:
        del sys.modules[name]
        raise
    return module
