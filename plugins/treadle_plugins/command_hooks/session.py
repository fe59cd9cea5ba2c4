"""What the plugin holds during one session of the engine."""

import time
from contextlib import suppress
from pathlib import Path

from treadle import Agent, AgentSpawn, Api, Sandbox
from treadle_plugins.command_hooks.launching import Launcher, Workplace
from treadle_plugins.command_hooks.running import Runner
from treadle_plugins.command_hooks.settings import Settings
from treadle_plugins.command_hooks.transcript import Transcript
from treadle_plugins.slot_guard import slot_of

SWEEP_EVERY = 3600


class HookSession:
    """Owns the hooks that were read at the start, and the agents' transcripts."""

    def __init__(self, api: Api, settings: Settings) -> None:
        folder = api.session.state_dir.resolve() / "command-hooks"
        self.settings = settings
        self.launcher = Launcher(api, folder)
        self._api = api
        self._transcripts_folder = folder / "transcripts"
        self._transcripts: dict[str, Transcript] = {}

    def runner(self, agent: Agent | AgentSpawn) -> Runner:
        api = self._api
        slot, cwd = agent.slot, agent.cwd or api.session.cwd
        if isinstance(agent, AgentSpawn) and api.session.provides("slots"):
            # The guard may be further in, and not yet have moved the agent to its slot.
            slot = slot_of(agent)
            cwd = slot if slot and not cwd.resolve().is_relative_to(slot.resolve()) else cwd
        agent_id = agent.agent_id if isinstance(agent, AgentSpawn) else agent.id
        session_id, sandbox = agent.parent_id or agent_id, agent.sandbox or Sandbox()
        identity = {"session_id": session_id}
        transcript = self._transcript(agent_id, agent.resume_from)
        transcript.model = agent.model if isinstance(agent.model, str) else agent.backend
        transcript.fields = {
            "isSidechain": agent.parent_id is not None,
            "userType": "external",
            "cwd": str(sandbox.inside(cwd) or cwd),
            "sessionId": session_id,
        }
        if agent.parent_id:
            identity |= {"agent_id": agent_id, "agent_type": agent.type or "general-purpose"}
        env = {**self.settings.env, **agent.env, "CLAUDECODE": "1", "CLAUDE_CODE_SESSION_ID": session_id}
        return Runner(
            api=api,
            settings=self.settings,
            launcher=self.launcher,
            agent_id=agent_id,
            place=Workplace(cwd=cwd, slot=slot, read_only=agent.read_only, env=env),
            sandbox=sandbox,
            identity=identity,
            transcript=transcript,
            session_transcript=self._transcript(session_id),
        )

    async def sweep(self) -> None:
        """Drop the transcripts of the conversations that the engine has forgotten."""
        open_ids = {agent.id for agent in self._api.agent.list()}
        self._transcripts = {id: each for id, each in self._transcripts.items() if id in open_ids}
        if not (paths := [*self._transcripts_folder.glob("*.jsonl")]):
            return
        kept = open_ids | {agent.id for agent in self._api.agent.stored()}
        for path in paths:
            # A new transcript may be that of an agent whose first hooks are still running.
            with suppress(OSError):
                if path.stem not in kept and time.time() - path.stat().st_mtime > SWEEP_EVERY:
                    path.unlink()

    def _transcript(self, agent_id: str, resume_from: str | None = None) -> Transcript:
        if agent_id not in self._transcripts:
            earlier = self._path(resume_from) if resume_from else None
            self._transcripts[agent_id] = Transcript(self._api, self._path(agent_id), earlier=earlier)
        return self._transcripts[agent_id]

    def _path(self, agent_id: str) -> Path:
        return self._transcripts_folder / f"{agent_id}.jsonl"
