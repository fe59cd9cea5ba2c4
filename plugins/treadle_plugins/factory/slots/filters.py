"""A content filter must work in a slot as it does in the checkout, or a slot would commit the wrong bytes."""

import re
from dataclasses import replace

from treadle import SetupError
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.attributes import files_outside, lines_with_filters, read_all
from treadle_plugins.factory.slots.clone import Clone
from treadle_plugins.factory.slots.opening import fill
from treadle_plugins.factory.slots.origin import Origin
from treadle_plugins.git import Git, GitError, shown

_ATTRIBUTE = re.compile(r"^[ \t]*[^#\s].*[ \t]filter=(\S+)", re.MULTILINE)
_TRIAL = "treadle-filter-trial"
Filters = dict[str, dict[str, str]]
"""The settings of each filter, by its name."""


async def refuse_broken_filters(repo: Repository, clone: Clone) -> None:
    """Raises `SetupError` for a filter that would not run in a slot. `clone` is filled only to try one."""
    tip, defined = await repo.tip(), await _defined(repo.git)
    used = await _used(repo, tip)
    if "lfs" in used:
        await _require_lfs(repo, clone)
    # With git-crypt and its like, a file that is added later must not be committed in the clear either.
    for name, settings in (await _defined(repo.git, "--local")).items():
        if settings.get("required", "false").lower() not in ("false", "no", "off", "0"):
            used.add(name)
    if not (names := sorted(used & defined.keys() - {"lfs"})):
        return
    try:
        await fill(clone, repo, Origin.of(repo), tip)
    except GitError as error:
        raise _refusal(", filter.".join(names), f"A slot cannot be checked out: {error}") from None
    in_slot = await _defined(clone.theirs)
    for name in names:
        if name not in in_slot and defined[name].keys() == {"smudge"}:
            # It has no part in what is committed, so no work is at stake.
            clone.api.session.tell(f"Slots do not run filter.{shown(name)}.smudge, which is your checkout's.")
        elif in_slot.get(name) != defined[name]:
            raise _refusal(name, "It is set for this checkout alone, and a slot has only your global config.")
        elif failure := await _try(repo, clone, name, defined[name]):
            raise _refusal(name, f"It fails in a slot: {failure}")


def _refusal(name: str, why: str) -> SetupError:
    return SetupError(
        f"This repository requires filter.{shown(name)}. {why}\n"
        "Slots would commit files without that filter, so the factory cannot run here. It can once the "
        "filter is in your global git config, and needs neither the checkout's .git nor your secrets."
    )


async def _require_lfs(repo: Repository, clone: Clone) -> None:
    for git in (repo.git, Git(clone.api, clone.home, slot=clone.home)):
        if await git.ask("lfs", "version") is None:
            where = "in a slot" if git.slot else "here"
            raise SetupError(f"This repository uses Git LFS, and git-lfs does not run {where}. Install it.")


async def _defined(git: Git, *scope: str) -> Filters:
    output = await git.ask("config", "-z", *scope, "--includes", "--get-regexp", r"^filter\..*\.") or ""
    filters: Filters = {}
    for entry in output.split("\0")[:-1]:
        key, _, value = entry.partition("\n")
        name, _, setting = key.removeprefix("filter.").rpartition(".")
        filters.setdefault(name, {})[setting] = value
    return filters


async def _used(repo: Repository, tip: str) -> set[str]:
    """The filters that some attribute names, whether or not a file matches it yet."""
    outside = read_all(await files_outside(repo)).values()
    texts = [
        await lines_with_filters(repo, tip),
        *(text.decode(errors="surrogateescape") for text in outside),
    ]
    return set(_ATTRIBUTE.findall("\n".join(texts)))


async def _try(repo: Repository, clone: Clone, name: str, settings: dict[str, str]) -> str:
    """Run the filter both ways in the slot, on a real file if there is one. Gives its error."""
    required = f"filter.{name}.required=true"
    git = replace(clone.theirs, settings=[required])
    listing = ("sh", "-c", 'git ls-files -z -- "$1" | tr "\\0" "\\n" | head -n 1', "sh")
    done = await clone.api.process.run([*listing, f":(attr:filter={name})"], slot=clone.work, lossless=True)
    sample = done.stdout.removesuffix("\n")
    if not (sample and (clone.work / sample).is_file()):
        attributes = clone.home / "attributes"
        attributes.write_text(f"{_TRIAL} filter={name}\n", errors="surrogateescape")
        trial = [required, f"core.attributesFile={attributes}"]
        clean = ("hash-object", "--stdin", f"--path={_TRIAL}")
        # A filter may rightly refuse a made-up file, so it counts only if the checkout takes it.
        if await replace(repo.git, settings=trial).ask(*clean) is None:
            return ""
        return await _error(replace(git, settings=trial), *clean)
    error = ""
    if settings.keys() & {"clean", "process"}:
        error = await _error(git, "hash-object", "--", sample)
    if not error and settings.keys() & {"smudge", "process"}:
        error = await _error(git, "checkout-index", "--force", f"--prefix={_TRIAL}/", "--", sample)
    return error


async def _error(git: Git, *args: str) -> str:
    try:
        await git(*args)
    except GitError as error:
        return str(error)
    return ""
