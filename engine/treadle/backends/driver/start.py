"""Starting a CLI that speaks JSON lines."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from treadle._events.sandbox import Sandbox
from treadle._process import runner
from treadle.backends.driver.pipes import Pipes
from treadle.backends.protocol import Host


@asynccontextmanager
async def start_cli(
    host: Host,
    name: str,
    argv: Sequence[str],
    *,
    env: Mapping[str, str],
    cwd: Path = Path("/"),
    sandbox: Sandbox | None = None,
    reaching: Iterable[str] = (),
) -> AsyncIterator[Pipes]:
    """Its whole process tree ends on exit. `env` is all of its environment, and `name` is for errors.

    It starts in `/` by default, where nothing that an agent plants in its slot can configure it. In a
    `sandbox` with a network list, it can also reach the URLs in `reaching`.
    """
    async with AsyncExitStack() as stack:
        namespace = await stack.enter_async_context(host.reaching(reaching)) if sandbox else None
        process = runner.start(
            argv, cwd=cwd, env=env, sandbox=sandbox, namespace=namespace, on_limit=host.met_limit
        )
        yield Pipes(name, host, await stack.enter_async_context(process))
