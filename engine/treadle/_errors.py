"""The errors that Treadle raises, and the wording that they share."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class TreadleError(Exception):
    """The base of every error whose message is written for a person."""


class SetupError(TreadleError):
    """The configuration or the machine is not fit to start with."""


class HookError(TreadleError):
    """A hook failed on an event that has no way to say no."""


class ProcessError(TreadleError):
    """A command could not be started."""


class SpawnDenied(TreadleError):
    """A hook refused the spawn. The message is its reason."""


class SpawnError(TreadleError):
    """The agent's backend could not start."""


class UnknownAgent(TreadleError, LookupError):
    """No open agent has this id."""


def unknown(what: str, name: str, valid: Iterable[str]) -> str:
    """Say that `name` is not a known `what`, and guess what was meant."""
    names = sorted(valid)
    if near := get_close_matches(name, names, n=1):
        return f"unknown {what} {name!r}. Did you mean {near[0]!r}?"
    return f"unknown {what} {name!r}. " + (
        f"Choose from: {', '.join(names)}." if names else "There are none."
    )


def misspelt_tool(name: str, known: Collection[str]) -> str | None:
    """Why `name` would never match. Other unknown names pass, since a CLI has tools of its own."""
    meant = {tool.lower(): tool for tool in known if name not in known}.get(name.lower())
    return meant and f"unknown tool {name!r}. Did you mean {meant!r}?"


def describe(error: BaseException) -> str:
    """One line for an error, looking through the groups that task groups wrap it in."""
    error = unwrap(error)
    if isinstance(error, TreadleError):
        return str(error)
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def unwrap(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    return error


def require_extra(extra: str, module: str) -> None:
    """Raise `SetupError` unless `module`, which the `extra` brings, is installed."""
    if find_spec(module) is None:
        raise SetupError(
            f"The {extra!r} extra is missing. With the URL of Treadle's repository, run: "
            f"pip install 'treadle[{extra}] @ git+https://git.example.com/treadle.git'. "
            f"Or, in its checkout: pip install '.[{extra}]'"
        )
