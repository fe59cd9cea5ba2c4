"""The instructions that a repository holds for its agents."""

from collections.abc import Iterator

from treadle._events.agent import Agent

_LIMIT = 200_000


def repository_instructions(agent: Agent) -> Iterator[str]:
    """Each CLAUDE.md and AGENTS.md from the repository's root down to the agent's folder."""
    cwd = agent.cwd.resolve()
    folders = [cwd, *cwd.parents]
    slot = agent.slot.resolve() if agent.slot else None
    root = next((f for f in folders if (f / ".git").exists()), slot if slot in folders else None) or cwd
    hidden = [path.resolve() for path in agent.sandbox.hidden] if agent.sandbox else []
    named = (
        f / name for f in reversed(folders[: folders.index(root) + 1]) for name in ("CLAUDE.md", "AGENTS.md")
    )
    for path in dict.fromkeys(path.resolve() for path in named if path.is_file()):
        # The engine reads this outside the sandbox, so a link must not lead it to a secret.
        if path.is_relative_to(root) and not any(map(path.is_relative_to, hidden)):
            with path.open(encoding="utf-8-sig", errors="replace") as file:
                text = file.read(_LIMIT) + ("\n[the rest is cut]" if file.read(1) else "")
            yield f"The repository's instructions, from {path.relative_to(root)}:\n\n{text}"
