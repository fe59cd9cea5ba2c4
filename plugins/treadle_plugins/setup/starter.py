"""`treadle init`: the first `treadle.toml`."""

import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from treadle import Api, ProcessError, SetupError
from treadle_plugins.git import Git, GitError, git_problem
from treadle_plugins.setup import subprojects
from treadle_plugins.setup.indexes import proposed_network
from treadle_plugins.setup.leftovers import hook_files
from treadle_plugins.setup.logins import login_variables
from treadle_plugins.setup.machine import Choice, bare_api, choose_backend, missing_programs, working_sandbox
from treadle_plugins.setup.manifests import Recipe
from treadle_plugins.setup.project import Project
from treadle_plugins.setup.protection import protect_section
from treadle_plugins.setup.pull_requests import proposed_forge

_MODEL_EXAMPLES = {"builtin": "anthropic:claude-sonnet-5-5", "opencode": "PROVIDER/MODEL"}


async def write_starter(folder: Path) -> str:
    """Write the file, and return what to tell the person. Raises `SetupError`."""
    path = folder / "treadle.toml"
    taken = SetupError(f"{path} exists, and is left as it is. `treadle doctor` checks it.")
    if path.exists():
        raise taken
    async with bare_api(folder) as api:
        ignored, unfit = await _ignored_names(api), await git_problem(api)
        project = Project(folder, ignored)
        choice, recipe = choose_backend(api.env.all()), project.recipe()
        missing = await missing_programs(api, [*recipe.setup, *recipe.gate])
        logins = login_variables(folder, api.env.all())
        landing, forge = await proposed_forge(api)
        absent, tracked = await _absent_submodules(api), await _tracked(api)
        keep = _keep(await _keepable(api, recipe.keep), prunes=recipe.prunes, has_logins=bool(logins))
    sandbox, why_none = await working_sandbox()
    dotenvs = [name for name in ignored if re.fullmatch(r"\.env(\.[\w.-]+)?", name, re.ASCII)]
    sections = [_backend(choice), _gate(recipe), [*_factory(recipe, dotenvs), *keep, *landing], forge]
    sections.append(protect_section(folder, recipe.gate, tracked))
    if hook_files(folder):
        sections.append(["[plugins.command-hooks]  # runs the hooks in .claude/, on every backend"])
    network = await proposed_network(project, logins) if sandbox == "bwrap" else None
    sections.append(_guard(has_sandbox=sandbox is not None, logins=logins, network=network))
    text = "\n\n".join("\n".join(section) for section in sections if section)
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(f"{text}\n")
    except FileExistsError:  # a link to nowhere, or another `init`
        raise taken from None

    chores = [unfit, None if choice.ready else "Set the model in treadle.toml.", *recipe.chores]
    if not recipe.gate:
        chores.append("No tests were found. Name what must pass, under [plugins.gate].")
    chores += subprojects.chores(project, tracked, recipe.gate)
    if network is not None:
        chores.append("If tests serve on a fixed port, uncomment network and its table, or slots share it.")
    chores += (f"Install {program}, which is not on PATH." for program in missing)
    if logins:
        chores.append(f"If installing needs {', '.join(logins)}, uncomment setup_env and its table.")
    if absent:
        chores.append(
            "Slots get only the submodules that you have. For all: git submodule update --init --recursive"
        )
    if sandbox is None:
        chores.append(f"No sandbox works here ({why_none}). Install bubblewrap, or allow none in the file.")
    steps = [
        *filter(None, chores),
        "Check it all, and try the gate in a slot: treadle doctor --run",
        'Queue a task: treadle task add "What to do"',
        "Work it through to a merge: treadle factory --until-idle",
    ]
    listed = "\n".join(f"  {number}. {step}" for number, step in enumerate(steps, 1))
    return f"Wrote treadle.toml:\n\n{re.sub('(?m)^(?=.)', '  ', text)}\n\nNext:\n{listed}"


async def _ignored_names(api: Api) -> list[str]:
    """What git ignores at the top of the folder."""
    return await _ignored_among(api, [path.name for path in api.session.cwd.iterdir()])


async def _tracked(api: Api) -> list[str]:
    try:
        return os.fsdecode(await Git(api, api.session.cwd).output("ls-files", "-z")).split("\0")[:-1]
    except (ProcessError, GitError):
        return []


async def _keepable(api: Api, folders: Sequence[str]) -> list[str]:
    """Those that git will ignore once they are made. A virtual environment brings its own .gitignore."""
    ignored = await _ignored_among(api, [f"{folder}/" for folder in folders])
    return [folder for folder in folders if folder == ".venv" or f"{folder}/" in ignored]


async def _ignored_among(api: Api, names: Sequence[str]) -> list[str]:
    try:
        done = await Git(api, api.session.cwd).run(
            "check-ignore", "-z", "--stdin", stdin="".join(f"./{name}\0" for name in names), ok=(0, 1)
        )
    except (ProcessError, GitError):
        return []
    return sorted(name.removeprefix("./") for name in done.stdout.split("\0")[:-1])


async def _absent_submodules(api: Api) -> bool:
    try:
        listed = await Git(api, api.session.cwd)("submodule", "status", "--recursive")
    except (ProcessError, GitError):
        return False
    return re.search("(?m)^-", listed) is not None


def _backend(choice: Choice) -> list[str]:
    example = _MODEL_EXAMPLES.get(choice.backend, "NAME")
    lines = [
        f"# {choice.why}",
        f'backend = "{choice.backend}"  # builtin, claude, codex, gemini or opencode',
        f'model = "{choice.model}"'
        if choice.model
        else f'# model = "{example}"  # or, at no cost, "script:agent.py:work"',
    ]
    if choice.options:
        options = (f'{name} = "{value}"' for name, value in choice.options.items())
        lines += ["", f"[backends.{choice.backend}]", *options]
    return lines


def _gate(recipe: Recipe) -> list[str]:
    lines = ["[plugins.gate]", f"commands = {_array(recipe.gate or ['make test'])}"]
    return [
        "# No agent is done, and nothing is merged, until these pass in its slot.",
        *(lines if recipe.gate else (f"# {line}" for line in lines)),
    ]


def _factory(recipe: Recipe, dotenvs: Sequence[str]) -> list[str]:
    setup = f"setup = {_array(recipe.setup or ['make deps'])}  # run in each new slot"
    return [
        "# Each task gets a slot: a clone of what is committed.",
        "[plugins.factory]",
        "slots = 2  # tasks at once",
        "resume = true  # a task that is sent back goes on in the same conversation",
        "# review = true  # work waits for `treadle task approve` before it lands",
        setup if recipe.setup else f"# {setup}",
        # Left to the person, because agents can read whatever is copied.
        *([f"# copy = {_array(dotenvs)}  # ignored files that agents may read"] if dotenvs else []),
    ]


def _keep(folders: Sequence[str], *, prunes: bool, has_logins: bool) -> list[str]:
    """Where it has a price, it is left to the person."""
    line = f"keep = {_array(folders)}"
    if not folders:
        return []
    if not prunes:
        return [f"# {line}  # quicker, but a package that a task drops stays installed"]
    if has_logins:
        return [f"# {line}  # quicker, but setup may run what an agent left there, with its secrets"]
    return [f"{line}  # passed on from slot to slot, so that setup is quick"]


def _guard(*, has_sandbox: bool, logins: Sequence[str], network: Sequence[str] | None) -> list[str]:
    """All are comments: a secret is the person's to give, and an index may lead to an unlisted host."""
    lines = [] if has_sandbox else ['sandbox = "none"  # shell commands can write anywhere']
    if logins:
        lines.append(f"setup_env = {_array(logins)}  # secrets that setup alone gets")
    if network is not None:
        lines.append(f"network = {_array(network)}  # only these hosts, and a loopback for each agent")
    return [f"# {line}" for line in ("[plugins.slot-guard]", *lines)] if lines else []


def _array(texts: Sequence[str]) -> str:
    return json.dumps(list(texts), ensure_ascii=False)  # JSON's escapes are TOML's too
