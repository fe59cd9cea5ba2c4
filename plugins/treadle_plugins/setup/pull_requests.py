"""For `init`, the `[plugins.forge]` that the remote's address suggests. For `doctor`, whether it works."""

import re
from collections.abc import AsyncIterator, Mapping
from typing import Literal

from treadle import Api, ProcessError, TreadleError, require_extra
from treadle_plugins.forge import Forge
from treadle_plugins.git import Git

_WEB = re.compile(
    r"(?P<scheme>https?)://(?:[^/@]*@)?(?P<host>[\w.:\[\]-]+)(?P<prefix>(?:/[\w.-]+)*?)", re.ASCII
)
_SSH = re.compile(r"ssh://(?:[^/@]*@)?(?P<host>[\w.-]+)(?::\d+)?|(?:[^/@]*@)?(?P<short>[\w.-]+):", re.ASCII)
_REPO = re.compile(r"(?P<site>.*?)(?:(?<=:)/?|/)(?P<repo>[\w.-]+/[\w.-]+?)(?:\.git)?/?", re.ASCII)
_OTHER_FORGES = re.compile(r"gitlab|bitbucket|azure|visualstudio|sr\.ht")


def forge_at(address: str, env: Mapping[str, str]) -> dict[str, str] | None:
    """The options for a remote's address. Only GitHub is known by its name, so any other is a guess."""
    if not (whole := _REPO.fullmatch(address)):
        return None
    start, repo = whole["site"], whole["repo"]
    if web := _WEB.fullmatch(start):
        host, url = web["host"], f"{web['scheme']}://{web['host']}{web['prefix']}"
    elif ssh := _SSH.fullmatch(start):
        host = ssh["host"] or ssh["short"]
        url = f"https://{host}"
    else:
        return None
    if host.lower() in ("github.com", "ssh.github.com", "www.github.com"):
        return {"kind": "github", "repo": repo}
    if _OTHER_FORGES.search(host):
        return None
    is_github = "github" in host or (bool(env.get("GITHUB_TOKEN")) and not env.get("GITEA_TOKEN"))
    return {"kind": "github" if is_github else "gitea", "url": url, "repo": repo}


async def proposed_forge(api: Api) -> tuple[list[str], list[str]]:
    """Lines for the factory's table, and a table of its own. They are comments, as they publish work."""
    git = Git(api, api.session.cwd)
    try:
        address = await git.ask("config", "remote.origin.url") or ""
        default = await git.ask("symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD")
        target = (default or "").removeprefix("origin/") or await git.ask("branch", "--show-current")
    except ProcessError:
        return [], []
    if (options := forge_at(address, api.env.all())) is None:
        return [], []
    target = (target or "main").replace('"', r"\"")
    table = [
        f"For pull requests, set {options['kind'].upper()}_TOKEN, and uncomment this, remote and target.",
        "[plugins.forge]",
        *(f'{name} = "{value}"' for name, value in options.items()),
        'label = "treadle"  # an open issue with this label becomes a task',
    ]
    return ['# remote = "origin"', f'# target = "{target}"'], [f"# {line}" for line in table]


async def examine_forge(
    api: Api, forge: Forge, remote: str | None
) -> AsyncIterator[tuple[Literal["ok", "note", "FAIL"], str]]:
    """`forge` is a plugin of that session. It writes nothing there."""
    if remote is None:
        yield "FAIL", 'Pull requests need a remote. Set remote = "origin" under [plugins.factory].'
    else:
        address = await Git(api, api.session.cwd).ask("ls-remote", "--get-url", remote) or ""
        if not address.lower().rstrip("/").removesuffix(".git").endswith(forge.repo.lower()):
            yield (
                "note",
                f"The remote {remote} does not seem to be {forge.repo}, where its branches are sought.",
            )
    try:
        require_extra("forge", "httpx2")
        from treadle_plugins.forge.desk import Desk

        desk = Desk.open(api, forge, forge.token())
        try:
            access, labels = await desk.forge.access(), await desk.forge.labels()
        finally:
            await desk.client.close()
    except TreadleError as error:
        yield "FAIL", str(error)
        return
    if access.can_push:
        yield "ok", f"{forge.token_variable} is of {access.login}, who can write to {forge.repo}."
    else:
        yield "FAIL", f"{forge.token_variable} is of {access.login}, who cannot write to {forge.repo}."
    for note in access.notes:
        yield "note", note
    if forge.label.casefold() not in map(str.casefold, labels):
        yield (
            "FAIL",
            f"{forge.repo} has no label {forge.label!r}. Make it there, or no issue can become a task.",
        )
