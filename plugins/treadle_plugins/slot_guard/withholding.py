"""The guard's hooks for what it withholds: set-up gets its secrets, and a failure names what it lacked."""

from abc import ABC, abstractmethod
from dataclasses import replace

from treadle import Api, Completed, Next, ProcessRun, ToolCall, ToolResult, on
from treadle_plugins.slot_guard.hints import hints
from treadle_plugins.slot_guard.policy import Policy
from treadle_plugins.slot_setup import SetupResult, SlotSetup


class WithholdingHooks(ABC):
    """A part of the `SlotGuard` plugin."""

    @abstractmethod
    async def _policy(self, api: Api) -> Policy: ...

    @on(SlotSetup, budget=60)
    async def serve_setup(self, api: Api, e: SlotSetup, next: Next[SlotSetup, SetupResult]) -> SetupResult:
        policy, outside = await self._policy(api), api.env.all()
        secrets = {**{name: outside[name] for name in policy.setup_env if name in outside}, **e.secrets}
        shared = (*e.shared, policy.cache) if policy.caches else e.shared
        done = await next(replace(e, secrets=secrets, shared=shared))
        if not done.problem:
            return done
        hint = hints("setup", done.problem, policy.base.allowing(pass_env=secrets), outside)
        return replace(done, problem=f"{done.problem}\n{hint}".rstrip())

    @on("process.run", budget=60)
    async def explain_gate(self, api: Api, e: ProcessRun, next: Next[ProcessRun, Completed]) -> Completed:
        done = await next(e)
        if next.origin != "gate" or e.slot is None or not done.exit_code:
            return done
        sandbox = (await self._policy(api)).base.allowing(pass_env=e.env)
        hint = hints("gate", "\n".join([*e.argv, done.stdout]), sandbox, api.env.all())
        return replace(done, stderr=f"{done.stderr}\n{hint}") if hint else done

    @on("tool.call", tool="Bash")
    async def explain_command(self, api: Api, e: ToolCall, next: Next[ToolCall, ToolResult]) -> ToolResult:
        result, agent = await next(e), api.agent.get(e.agent_id)
        if not result.is_error or result.deny is not None or agent.sandbox is None:
            return result
        said = f"{e.input.get('command')}\n{result.text}"
        if not (hint := hints("agent", said, agent.sandbox.allowing(pass_env=agent.env), api.env.all())):
            return result
        if not api.agent.backend(agent.backend).abilities.rewrites_result:
            await api.session.send(agent.id, hint)
            return result
        return replace(result, text=f"{result.text.rstrip()}\n{hint}")
