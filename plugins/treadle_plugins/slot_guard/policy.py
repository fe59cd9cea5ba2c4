"""The guard's options, made into sandboxes."""

import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self, TypeVar

from treadle import Api, Sandbox, SetupError, sandbox_abilities, sandbox_problem
from treadle_plugins.slot_guard.caches import NO_CACHES, Caches
from treadle_plugins.slot_guard.paths import home, inside, option_path
from treadle_plugins.slot_guard.secrets import SECRET_VARIABLES, SHORTEST, secret_paths
from treadle_plugins.slot_guard.unattended import UNATTENDED

T = TypeVar("T")
Kind = Literal["bwrap", "landlock", "none"]


class Refused(Exception):
    """Why a spawn is denied."""


@dataclass(frozen=True, kw_only=True)
class Policy:
    base: Sandbox
    """What every sandbox of the session has, before its slot is added."""
    secrets: tuple[Path, ...]
    """Each as it was named, and as it really is."""
    home: Path
    cache: Path
    caches: Caches | None
    """What lies in `cache`. With no sandbox of the guard's, tools keep their own."""
    setup_env: tuple[str, ...]
    contained: bool
    """Whether another plugin, such as `container`, supplies the walls."""

    @classmethod
    async def make(
        cls,
        api: Api,
        *,
        kind: Kind | Literal["auto"],
        writable: Sequence[str | Path],
        secrets: Sequence[str | Path],
        pass_env: Sequence[str],
        setup_env: Sequence[str] = (),
        network: Sequence[str] | None,
    ) -> Self:
        lists = {"writable": writable, "secrets": secrets, "pass_env": pass_env, "setup_env": setup_env}
        for name, value in lists.items():
            if isinstance(value, str | Path):
                raise SetupError(f"slot-guard: {name} is a list: try {name} = [{str(value)!r}]")
        _check_setup_env(api, setup_env, pass_env)
        if kind not in ("auto", "bwrap", "landlock", "none"):
            raise SetupError(f"slot-guard: sandbox is 'auto', 'bwrap', 'landlock' or 'none', not {kind!r}")
        contained = api.session.provides("walls")
        try:
            listed = Sandbox(network=network).network  # type: ignore[arg-type]
        except ValueError as error:
            raise SetupError(f"slot-guard: {error}") from None
        if listed is not None:
            kind, note = await _choose_for_network(kind, contained), ""
        else:
            kind, note = ("none", "") if contained else await _choose(kind)
        cache = (api.session.state_dir / "cache").resolve()
        caches = None if kind == "none" else Caches.under(cache, home(api), api.env.all())
        roots = [option_path(api, path).resolve() for path in writable]
        env = {name: value for name, value in UNATTENDED.items() if name not in pass_env}
        # Yarn runs no command while a variable that its settings name is not set at all.
        env |= dict.fromkeys(setup_env, "")
        if caches:
            roots.append(cache)
            env |= caches.env
        for root in roots:
            try:
                if not root.exists():
                    root.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise SetupError(f"slot-guard: cannot make the writable folder {root}: {error}") from None
        named = secret_paths(api, secrets)
        hidden = _merged(Path(os.path.realpath(path)) for path in named)
        base = Sandbox(
            kind=kind,
            writable=tuple(roots),
            protected=(api.session.run_dir / "log.jsonl", api.session.state_dir),
            hidden=hidden,
            env=env,
            hidden_env=(*SECRET_VARIABLES, *setup_env),
            pass_env=tuple(pass_env),
            note=note,
            network=listed,
        )
        return cls(
            base=base,
            secrets=_merged(named, hidden),
            home=home(api),
            cache=cache,
            caches=caches,
            setup_env=tuple(setup_env),
            contained=contained,
        )

    def unwalled(self, outer: Sandbox | None = None) -> Sandbox:
        """For an agent with no slot: the guard adds no walls, but still keeps the secrets from it."""
        bare = replace(self.base, kind="none", writable=(), protected=(), env={}, note="")
        return (outer or Sandbox(writable=() if self.contained else (Path("/"),))).over(bare)

    def real_slot(self, slot: Path) -> Path:
        if not os.path.isdir(slot):  # noqa: PTH112 (pathlib's raises for a name that is too long)
            raise Refused(f"the slot {slot} is not an existing folder.")
        if secret := inside(slot := slot.resolve(), self.base.hidden):
            raise Refused(f"the slot {slot} lies in {secret}, which is one of the secrets.")
        return slot

    def sandbox_for(self, slot: Path, outer: Sandbox | None) -> Sandbox:
        base = outer.over(self.base) if outer else self.base
        if self.caches:
            self.caches.prepare()
            base = replace(base, env={**self.caches.env_in(slot), **base.env})
        # A root that has become a link was swapped by an agent whose slot holds it.
        others = [root for root in base.writable if os.path.realpath(root) == str(root)]
        needed = (root for root in others if not inside(root, [slot]) or inside(root, base.protected))
        return replace(base, writable=_merged([slot], needed))

    def read_only(self, outer: Sandbox | None) -> Sandbox:
        base = outer.over(self.base) if outer else self.base
        return replace(base, writable=(), env={**base.env, **NO_CACHES})

    def narrowed(self, parent: Sandbox, slot: Path) -> Sandbox:
        """A child's sandbox: its parent's, with the parent's slot cut down to the child's."""
        shared = (root for root in parent.writable if root in self.base.writable or not inside(slot, [root]))
        child = replace(parent, writable=_merged([slot], shared))
        if not child.within(parent):
            raise Refused(f"a child cannot have the slot {slot}, where its parent may not write.")
        return child

    def worktree_advice(self, slot: Path) -> str | None:
        confined = sandbox_abilities(self.base).confines_writes
        if not confined or self.base.writable != (self.cache,) or not (slot / ".git").is_file():
            return None
        return (
            f"The slot {slot} keeps its git data elsewhere, as a worktree does, so `git commit` will fail in "
            "the sandbox. Make slots with `git clone --shared`, or add that data to slot-guard's `writable`."
        )


def _check_setup_env(api: Api, names: Sequence[str], pass_env: Sequence[str]) -> None:
    for name in names:
        if not re.fullmatch(r"[^\s=*?\[$]+", name):  # The entry is not shown, as it may hold the value.
            raise SetupError('slot-guard: setup_env takes only names of variables, such as ["NPM_TOKEN"]')
        if name in pass_env:
            raise SetupError(f"slot-guard: {name} is in setup_env, but pass_env gives it to agents too")
        if (value := api.env.get(name)) is None:
            api.session.tell(f"slot-guard: setup_env names {name}, which is not set.")
        elif len(value) < SHORTEST:
            api.session.tell(f"slot-guard: {name} is too short to be masked in what set-up prints or writes.")


async def _choose(asked: Kind | Literal["auto"]) -> tuple[Kind, str]:
    """The kind of sandbox to use, and a note if that is none for want of one."""
    if asked == "none":
        return asked, ""
    kinds: tuple[Kind, ...] = ("bwrap", "landlock") if asked == "auto" else (asked,)
    problems = []
    for kind in kinds:
        if not (problem := await sandbox_problem(kind)):
            return kind, ""
        problems.append(f"{kind}: {problem}")
    if asked != "auto":
        raise SetupError(f"slot-guard: the sandbox that you named does not work here ({problems[0]})")
    return "none", (
        f"No sandbox works here ({'; '.join(problems)}). File tools are still guarded, but shell commands "
        "can write outside their slot and read secrets."
    )


async def _choose_for_network(asked: Kind | Literal["auto"], contained: bool) -> Kind:
    """A list is never given up for an open network, so with no sandbox to enforce it there is no start."""
    kind: Kind = "bwrap" if asked == "auto" else asked
    if contained:
        problem: str | None = (
            "the container plugin takes the sandbox's place, and a container has its own network"
        )
    elif not sandbox_abilities(Sandbox(kind=kind)).limits_network:
        problem = f"it takes bubblewrap, and sandbox is {kind!r}"
    else:
        problem = await sandbox_problem(kind, network=True)
    if problem:
        raise SetupError(f"slot-guard: `network` cannot be enforced: {problem}")
    return kind


def _merged(*groups: Iterable[T]) -> tuple[T, ...]:
    return tuple(dict.fromkeys(item for group in groups for item in group))
