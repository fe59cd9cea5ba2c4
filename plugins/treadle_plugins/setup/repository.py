"""Whether a folder is a repository that the factory can work in."""

import re

from treadle import Api, ProcessError
from treadle_plugins.git import Git, GitError

OLDEST_GIT = (2, 38)


async def git_problem(api: Api, target: str | None = None) -> str | None:
    """The first thing that the factory would stop at, with its fix."""
    git, wanted = Git(api, api.session.cwd), "{}.{}".format(*OLDEST_GIT)
    try:
        version = await git("version")
    except (ProcessError, GitError):
        return f"git does not run here. Install git {wanted} or newer."
    if tuple(map(int, re.findall(r"\d+", version)[:2])) < OLDEST_GIT:
        return f"{version} is too old. Install git {wanted} or newer."
    try:
        top = await git("rev-parse", "--show-toplevel")
    except GitError as error:
        return "This folder is no git repository. Run: git init" if "not a git" in str(error) else str(error)
    if top != str(api.session.cwd):
        return f"The factory runs at the top of a repository. Run Treadle in {top}."
    if not await git.ask("rev-parse", "--verify", "HEAD"):
        return "The repository has no commit, and slots start from one. Run: git add -A && git commit"
    if not (target or await git("branch", "--show-current")):
        return "No branch is checked out for work to land on. Check one out, or set the factory's target."
    return None


async def ignored_names(api: Api) -> list[str]:
    """What git ignores at the top of the folder."""
    names = [path.name for path in api.session.cwd.iterdir()]
    try:
        done = await Git(api, api.session.cwd).run(
            "check-ignore", "-z", "--stdin", stdin="".join(f"./{name}\0" for name in names), ok=(0, 1)
        )
    except (ProcessError, GitError):
        return []
    return sorted(name.removeprefix("./") for name in done.stdout.split("\0")[:-1])
