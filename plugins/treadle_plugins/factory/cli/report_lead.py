"""The view by task with which a report begins. `treadle log` loads this, so it is light."""

from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from treadle.reporting import Block, Item, Lead, Section, Tone
from treadle_plugins.factory.tasks.model import title

TONES: dict[str, Tone] = {"merged": "good", "review": "warn", "taken": "warn", "parked": "bad"}
MOST_TASKS, MOST_DIFFS, MOST_OF_A_DIFF = 500, 50, 40_000
"""The first two are for each group, and the last is in characters."""
_DIFF_SECONDS = 30
_HEADINGS = {
    "needs_person": "Needs you",
    "under_way": "Under way",
    "queued": "Queued",
    "finished": "Finished",
}
_FROM_THE_LOG = "As this log last saw them"

View = dict[str, Any]


def read_queue(log: Path, since: datetime | None) -> tuple[View | None, str]:
    """The queue that a checkout's own log belongs to, if that can be read, and where the tasks come from."""
    log = log.resolve()
    checkout = log.parent.parent
    if log != checkout / ".treadle" / "log.jsonl" or not (checkout / ".git").exists():
        return None, _FROM_THE_LOG
    import anyio

    from treadle import TreadleError
    from treadle_plugins.factory.cli.session import has_queue

    try:
        if not has_queue(checkout):
            return None, _FROM_THE_LOG
        return anyio.run(_read, checkout, since), "From the queue, as treadle status has them"
    except (TreadleError, OSError) as error:
        return None, f"{_FROM_THE_LOG}, because the queue cannot be read: {error}"


def lead_of(view: View, source: str) -> Lead:
    holds = [
        Item(id="", title=title(hold["reason"], 200), state="hold", tone="bad") for hold in view["holds"]
    ]
    sections = [Section(title="Holds", items=holds, count=len(holds))] if holds else []
    for name, group in view["groups"].items():
        if group["count"] or name == "needs_person":
            items = [
                _item(task, is_for_a_person=name == "needs_person") for task in group["tasks"][:MOST_TASKS]
            ]
            sections.append(Section(title=_HEADINGS[name], items=items, count=group["count"]))
    return Lead(
        title="Tasks",
        counts={state: (count, TONES.get(state, "plain")) for state, count in view["counts"].items()},
        note=source + (f". In all, they cost ${view['cost']:,.2f}." if view["cost"] else "."),
        sections=sections,
    )


async def _read(checkout: Path, since: datetime | None) -> View:
    import anyio

    from treadle import TreadleError
    from treadle_plugins.factory.cli.session import operator_session

    async with operator_session(checkout) as commands:
        view = await commands.overview(since=since, limit=MOST_TASKS)
        view["states"] = {task["id"]: task["state"] for task in await commands.status()}
        changed = [
            task
            for name in ("needs_person", "finished")
            for task in view["groups"][name]["tasks"][:MOST_DIFFS]
            if task["work"] or task["commit"]
        ]
        # Work that has to be fetched from a remote that is away must not keep the report waiting.
        with anyio.move_on_after(_DIFF_SECONDS):
            for task in changed:
                with suppress(TreadleError):
                    task["diff"] = await commands.diff(task["id"])
    return view


def _item(task: dict[str, Any], *, is_for_a_person: bool) -> Item:
    name, reason = title(task["text"], 160) or task["id"], task["reason"]
    lines = reason.splitlines()
    if is_for_a_person:  # Its last line has the commands that go on.
        note = "\n".join(lines if len(lines) <= 3 else [lines[0], "[...]", lines[-1]])
    else:
        note = title(reason or task.get("progress") or task["last_words"], 160)
    blocks = [
        Block("Task", task["text"] if task["text"] != name else ""),
        Block("Why", reason if reason != note else ""),
        Block("The agent's last words", task["last_words"] if task["last_words"] != note else ""),
        Block("Pull request", task.get("link") or ""),
        _change(task),
    ]
    facts = [
        (task["commit"] or "")[:10],
        "" if task["cost"] is None else f"${task['cost']:,.2f}",
        task["since"][:16].replace("T", " "),
    ]
    return Item(
        id=task["id"],
        title=name,
        state=task["state"],
        tone=TONES.get(task["state"], "warn" if is_for_a_person else "plain"),
        facts=" · ".join(filter(None, facts)),
        note=note,
        blocks=[block for block in blocks if block.text],
    )


def _change(task: dict[str, Any]) -> Block:
    command, diff = f"`treadle task diff {task['id']}`", task.get("diff")
    if diff is None:
        return Block("Change", f"{command} shows it." if task.get("work") else "")
    if len(diff) > MOST_OF_A_DIFF:
        diff = f"{diff[:MOST_OF_A_DIFF]}\n[{len(diff) - MOST_OF_A_DIFF:,} more characters: see {command}]"
    return Block("Change", diff, is_diff=True)
