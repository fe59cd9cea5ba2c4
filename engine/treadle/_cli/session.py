"""A session with a person at the terminal: they see its trace, answer its questions and can end it."""

import asyncio
import os
import signal
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import anyio

from treadle import Answer, Api, Config, Next, UserAsk, on, printable
from treadle._cli.trace import Trace


class Terminal:
    """Puts questions to the person, if no other plugin has answered them."""

    trylast = True

    @on("user.ask", budget=None)
    async def ask(self, api: Api, e: UserAsk, next: Next[UserAsk, Answer]) -> Answer:
        async with api.queue("terminal", 1):
            choices = f" [{'/'.join(e.choices)}]" if e.choices else ""
            print(
                printable(f"\n{e.agent_id} asks: {e.question}{choices}\n> "),
                end="",
                file=sys.stderr,
                flush=True,
            )
            await anyio.wait_readable(sys.stdin)
            line = os.read(sys.stdin.fileno(), 1 << 16).decode(errors="replace")
        return Answer(text=line.strip() or None)


def run_session(config: Config, prompt: str | None, *, slot: Path | None, run_dir: Path, stay: bool) -> bool:
    """Returns whether all went well."""
    trace, seen, denials = Trace(), set[str](), Counter[tuple[str, str]]()

    def see(record: dict[str, Any]) -> None:
        if record["plugin"] == "engine":
            undone = record["check"] == "turn.complete" and record["outcome"] != "done"
            seen.add("undone" if undone else record["check"])
            if record["check"] == "agent.spawn" and record["deny"] is not None:
                denials[record["origin"], record["deny"]] += 1
        trace.show(record)

    plugins = [*config.load_plugins(), *([Terminal()] if os.isatty(0) else [])]
    engine = config.engine(plugins, run_dir=run_dir, on_record=see)

    async def session() -> bool:
        task = asyncio.current_task()
        assert task is not None
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            # A signal that is ignored, as under nohup, stays ignored.
            if signal.getsignal(number) is not signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        try:
            async with engine:
                if prompt is not None:
                    await engine.api.agent.spawn(prompt, slot=slot)
                await (engine.ended() if stay else engine.idle())
        except asyncio.CancelledError:
            # A signal is how a session that stays is meant to end.
            return stay
        return True

    finished = anyio.run(session)
    if "turn.start" not in seen:
        # A plugin may catch the denial, and the trace may go to a file that nobody reads.
        for (origin, reason), count in denials.items():
            times = "" if count == 1 else f" {count} times"
            print(
                printable(f"treadle: no agent ran. A spawn by {origin} was denied{times}: {reason}"),
                file=sys.stderr,
            )
    if (engine.reason or "").startswith("error"):
        print(f"treadle: {printable(engine.reason)}", file=sys.stderr)
        return False
    never_started = "spawn.error" in seen and "turn.complete" not in seen
    return finished and not never_started and not seen & {"undone", "plugin.error", "timer.error"}
