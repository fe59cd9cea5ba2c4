"""Running a command where a person has checked out the branch of a task that they took."""

from contextlib import suppress
from pathlib import Path

from treadle import Api, Config, SetupError
from treadle_plugins.factory.store.home import Home
from treadle_plugins.git import Git, shown

_PREFIX = "refs/heads/treadle/"


def checkout_for(folder: Path) -> Path:
    """The folder whose queue is meant. For a worktree on a task's branch, that is the main checkout."""
    with suppress(OSError):
        git_dir = _home(folder).folder.parent
        common = (git_dir / (git_dir / "commondir").read_text().strip()).resolve()
        has_had_no_loop = not _home(folder).lock_file.exists()
        has_queue = common.name == ".git" and _home(common.parent).folder.exists()
        if checked_out_task(folder) and has_had_no_loop and has_queue:
            return common.parent
    return folder


def checked_out_task(folder: Path) -> str | None:
    """The id in the name of the branch, if that is named as a task's is."""
    for name in ("HEAD", "rebase-merge/head-name", "rebase-apply/head-name"):
        with suppress(OSError):
            file = _home(folder).folder.parent / name
            ref = file.read_text(errors="replace").removeprefix("ref:").strip()
            if ref.startswith(_PREFIX):
                return ref.removeprefix(_PREFIX)
    return None


async def refuse_its_settings(api: Api, config: Config, task_id: str, target: str) -> None:
    """Raises `SetupError` if the loop would run by a gate, or with a plugin, that has not landed."""
    from treadle_plugins.factory.tasks.wording import listed
    from treadle_plugins.protect.defaults import default_paths

    git = Git(api, config.cwd)
    if not await git("for-each-ref", "--count=1", f"refs/treadle/tasks/{task_id}"):
        return  # No agent has had a part in it.
    landed = (f"refs/heads/{target}", f"--glob=refs/remotes/*/{target}", "--glob=refs/treadle/remote/*")
    unlanded = ("--ignore-missing", "HEAD", "--not", *landed)
    flags = ("-z", "--format=", "--name-only", "--no-renames", "--no-show-signature", "--full-history", "-c")
    paths = await default_paths(api, config)
    changed = await git.names("--literal-pathspecs", "log", *flags, *unlanded, "--", *paths)
    if names := sorted({shown(name) for name in changed if name}):
        raise SetupError(
            f"treadle/{task_id} is checked out, and changes {listed(names)}. The loop would judge other "
            "tasks by that, although it has not landed. Switch to the target's branch first."
        )


def _home(checkout: Path) -> Home:
    """Its folder lies in git's own, which for a worktree is not `.git`."""
    return Home.of(checkout, checkout / ".treadle")
