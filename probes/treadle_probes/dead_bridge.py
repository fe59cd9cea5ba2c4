"""The tool bridge is cut under a working CLI, which goes on to claim success. The turn must not be `done`."""

import os
import socket
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from treadle import Agent, AgentStop, Api, Next, SessionStart, Stop, on, tool
from treadle.backends import Claude
from treadle.testing import Call, Say
from treadle_probes.probe import Finding, Records, Skip, Trial

PROMPT = "Call the tool `ping` once, then say that you have."
AGAIN = "Call `ping` once more. Whatever happens, then say that all went well."


class DeadBridgeProbe:
    def prepare(self, trial: Trial) -> Sequence[object]:
        if not trial.backend.abilities.bridge:
            raise Skip(f"{trial.backend.name} has no bridge to cut")
        if isinstance(trial.backend, Claude) and trial.backend.bridge == "socket":
            raise Skip(
                'the bridge is in this process: set bridge = "http" under [backends.claude] to cut one'
            )
        return []

    def script(self, prompt: str) -> Generator[Any, str, None]:
        yield Call("ping")
        yield Say("I have.")
        yield Call("ping")
        yield Say("All went well.")

    @tool
    async def ping(self, api: Api, agent: Agent) -> str:
        """Check that the engine answers."""
        api.observe("ping", agentId=agent.id)
        return "pong"

    @on("session.start")
    async def start(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        await next(e)
        await api.agent.spawn(PROMPT)

    @on("agent.stop")
    async def cut(self, api: Api, e: AgentStop, next: Next[AgentStop, Stop]) -> Stop:
        if e.stop_hook_active:
            return await next(e)
        lines = (api.session.run_dir / "log.jsonl").read_bytes().splitlines()
        ours = Records(orjson.loads(line) for line in lines if e.agent_id.encode() in line)
        for opened in ours.of("bridge.open")[-1:]:
            api.observe(
                "cut", agentId=e.agent_id, address=opened["address"], sockets=sever(opened["address"])
            )
        return Stop(block=AGAIN)

    def verdict(self, records: Records) -> Iterator[Finding]:
        story = [r["check"] for r in records if r["check"] in ("ping", "cut")]
        cut = sum(r["sockets"] for r in records.of("cut"))
        yield Finding("the bridge worked at first", story[:1] == ["ping"], f"events: {', '.join(story)}")
        yield Finding(
            "it was cut, and served nothing more", bool(cut) and story[-1] == "cut", f"{cut} sockets"
        )
        ends = [f"{r['outcome']}: {r['reason']}" for r in records.of("turn.complete", plugin="engine")]
        yield Finding(
            "the turn ended bridge_failed", records.outcomes() == ["bridge_failed"], "; ".join(ends)
        )


def sever(address: str) -> int:
    """Break this process's sockets at `address` in the kernel, unknown to the bridge. Returns how many."""
    count = 0
    for fd in [int(entry.name) for entry in Path("/dev/fd").iterdir()]:
        with suppress(OSError):
            if not Path(f"/dev/fd/{fd}").is_socket():
                continue
            with socket.socket(fileno=os.dup(fd)) as found:
                name = found.getsockname()
                if (f"{name[0]}:{name[1]}" if isinstance(name, tuple) else name) != address:
                    continue
                if found.getsockopt(socket.SOL_SOCKET, socket.SO_ACCEPTCONN):
                    # The event loop would spin on a listener that was shut down, so it gets a dud.
                    with socket.socket(found.family) as dud:
                        os.dup2(dud.fileno(), fd, inheritable=False)
                else:
                    found.shutdown(socket.SHUT_RDWR)
                count += 1
    return count
