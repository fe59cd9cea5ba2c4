"""A tool call on the real Claude Code CLI: through 10 plugins, on the bare SDK, and with a command hook.

The contenders run at once and take turns, one call each, so all meet the same load. A call is timed from the
model's answer to its next request.
"""

import json
import os
import sys
import time
from statistics import median
from unittest.mock import patch

import anyio
from claude_agent_sdk import ClaudeAgentOptions, ClaudeSDKClient, HookMatcher
from pairs import Row

from treadle import Engine, Usage, on
from treadle.backends.claude.launch import TOOLS
from treadle.backends.scripted.script import Player
from treadle.backends.scripted.stub import messages
from treadle.backends.scripted.stub.server import serve
from treadle.testing import Call

CALLS, WARM_UP = 90, 10


class Passing:
    def __init__(self, number):
        self.name = f"passing-{number}"

    @on("tool.call")
    async def call(self, api, e, next):
        return await next(e)


async def treadle(folder, env):
    plugins = [Passing(number) for number in range(10)]
    async with Engine(plugins, run_dir=folder / "run", cwd=folder, backend="claude", env=env) as engine:
        agent = await engine.api.agent.spawn("Work.")
        assert (await engine.api.agent.wait(agent.id)).outcome == "done"


async def sdk(folder, env, **options):
    options = ClaudeAgentOptions(
        cwd=folder,
        env=env,
        system_prompt={"type": "preset", "preset": "claude_code"},
        tools=[*TOOLS, "TaskStop"],
        allowed_tools=list(TOOLS),
        permission_mode="dontAsk",
        setting_sources=[],
        **options,
    )
    async with ClaudeSDKClient(options) as client:
        await client.query("Work.")
        async for _ in client.receive_response():
            pass


async def bare(folder, env):
    async def callback(*_):
        return {}

    events = ("PreToolUse", "PostToolUse")
    await sdk(folder, env, hooks={event: [HookMatcher(hooks=[callback])] for event in events})


async def command_hook(folder, env):
    hook = {"type": "command", "command": f"{sys.executable} -c pass"}
    await sdk(folder, env, settings=json.dumps({"hooks": {"PreToolUse": [{"hooks": [hook]}]}}))


async def timed(contender, tool, folder, baton, times):
    started = None

    def script(prompt):
        for number in range(CALLS):
            (folder / str(number)).write_text("hello")
            yield Usage(input_tokens=1000, output_tokens=100)
            input = {"command": "echo hello"} if tool == "Bash" else {"file_path": folder / str(number)}
            assert "hello" in (yield Call(tool, **input))

    async def take_turns(request, move, usage):
        nonlocal started
        if started:
            times.append(time.perf_counter() - started)
            baton.release()
        if isinstance(move, Call):
            await baton.acquire()
            await anyio.sleep(0.01)  # the last contender's CLI comes to rest
            started = time.perf_counter()

    folder.mkdir(parents=True)
    async with serve(Player(script, folder), messages, watch=take_turns) as url:
        env = {"HOME": str(folder), "ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "dummy-key"}
        await contender(folder, {**env, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"})
    assert len(times) == CALLS


async def claude(folder):
    for tool in ("Bash", "Read"):
        baton, times = anyio.Semaphore(1), {treadle: [], bare: [], command_hook: []}
        # The SDK hands the CLI all of this process's variables.
        with patch.dict(os.environ, {"PATH": os.defpath}, clear=True):
            async with anyio.create_task_group() as tasks:
                for contender, own in times.items():
                    place = folder / f"{tool}-{contender.__name__}"
                    tasks.start_soon(timed, contender, tool, place, baton, own)
        ours = times[treadle][WARM_UP:]
        for peer, name, target in (
            (bare, "the bare SDK with a Pre and a Post callback", 1.15),
            (command_hook, "a Python command hook", None),
        ):
            theirs = times[peer][WARM_UP:]
            ratio = median(a / b for a, b in zip(ours, theirs, strict=True))
            work = f"A {tool} call on Claude Code, through 10 plugins"
            yield Row(work, name, median(ours), median(theirs), ratio, target)
