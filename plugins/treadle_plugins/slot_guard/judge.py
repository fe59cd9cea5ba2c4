"""The verdict on one tool call. Writes by a shell are left to the sandbox."""

import re
from pathlib import Path
from typing import NamedTuple

from treadle import Agent, ToolCheck, sandbox_abilities
from treadle_plugins.slot_guard.paths import inside, real_path
from treadle_plugins.slot_guard.policy import Policy
from treadle_plugins.slot_guard.secrets import secret_named

# Claude Code's tools, each with the field that says where it acts.
_WRITES = {
    "Write": "file_path",
    "Edit": "file_path",
    "MultiEdit": "file_path",
    "NotebookEdit": "notebook_path",
}
_READS = {"Read": "file_path", "NotebookRead": "notebook_path"}
_SEARCHES = {"Glob": "path", "Grep": "path"}
_FIELDS = _WRITES | _READS | _SEARCHES
_SHELLS = ("Bash", "Monitor", "PowerShell")

_PROCESS = re.compile(r"/proc/\d+(/|$)")
_GO_WITHOUT = "Do the task without it, or say what you need."


class Denial(NamedTuple):
    path: str
    reason: str


def judge(call: ToolCheck, agent: Agent, policy: Policy) -> Denial | None:
    """Goes by what the agent has in the end, so it holds whatever other plugins did to the spawn."""
    secrets = (*policy.secrets, *(agent.sandbox.hidden if agent.sandbox else ()))
    if call.tool in _SHELLS:
        return _judge_command(call, agent, policy, secrets)
    if call.tool not in _FIELDS:
        return None

    name = call.input.get(_FIELDS[call.tool]) or ("." if call.tool in _SEARCHES else None)
    if not isinstance(name, str):
        return Denial("", f"{call.tool} needs a path in `{_FIELDS[call.tool]}`.")
    if call.tool == "Glob":  # the folders that a pattern begins with can lead anywhere
        fixed = re.match(r"[^*?\[{]*/", str(call.input.get("pattern")))
        name = str(Path(name, fixed[0])) if fixed else name
    try:
        path = real_path(name, call.cwd)
    except (OSError, ValueError) as error:
        return Denial(name, f"{name!r} is not a usable path: {error}.")

    if inside(path, secrets) or _PROCESS.match(str(path)):
        return Denial(str(path), f"{path} may hold secrets, so it is off limits. {_GO_WITHOUT}")
    if call.tool in _WRITES:
        return _judge_write(path, agent, policy)
    if call.tool in _SEARCHES and agent.backend != "builtin":
        # A CLI's own search skips only what the kernel hides from it.
        for secret in secrets:
            if inside(secret, [path]) and not _kernel_hides(secret, agent) and secret.exists():
                return Denial(str(path), f"{path} holds the secret {secret}. Search a narrower path.")
    return None


def _judge_write(path: Path, agent: Agent, policy: Policy) -> Denial | None:
    if agent.read_only:
        roots = []
    elif agent.slot is None:
        return None
    else:
        writable = agent.sandbox.writable if agent.sandbox else (agent.slot, *policy.base.writable)
        roots = [root for root in writable if root != policy.cache]
    roots.append(agent.temp_dir.resolve())
    kept = inside(path, policy.base.protected)
    if inside(path, [root for root in roots if not kept or inside(root, [kept])]):
        return None
    if kept and inside(path, roots):
        return Denial(str(path), f"{kept} is the engine's own. Leave it as it is.")
    if agent.read_only:
        return Denial(str(path), f"You are read-only. You can keep scratch files in {agent.temp_dir}.")
    return Denial(
        str(path),
        f"{path} is outside your slot. Make your changes in {agent.slot}, "
        f"and keep scratch files in {agent.temp_dir}.",
    )


def _judge_command(call: ToolCheck, agent: Agent, policy: Policy, secrets: tuple[Path, ...]) -> Denial | None:
    command = str(call.input.get("command", ""))
    # A relative name such as `.env` may be a mere word, so it counts only where nothing else would stop it.
    exposed = (secret for secret in secrets if not _kernel_hides(secret, agent))
    secret = secret_named(command, secrets, home=policy.home, cwd=None) or secret_named(
        command, exposed, home=policy.home, cwd=call.cwd
    )
    if secret is None:
        return None
    return Denial(str(secret), f"The command names {secret}, which holds secrets. {_GO_WITHOUT}")


def _kernel_hides(secret: Path, agent: Agent) -> bool:
    abilities = sandbox_abilities(agent.sandbox)
    if agent.sandbox and inside(secret, agent.sandbox.writable):
        return abilities.hides_in_writable
    return abilities.hides
