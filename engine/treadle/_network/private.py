"""The private network of one agent or command, from its first use to its close."""

from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import anyio

from treadle._env import Env
from treadle._errors import ProcessError
from treadle._events.destinations import LOCALHOST, Destinations, as_address, authority, host_name
from treadle._events.events import NetworkConnect
from treadle._events.results import Verdict
from treadle._events.sandbox import Sandbox
from treadle._hooks.dispatcher import Dispatcher
from treadle._log import Log
from treadle._process.namespace import Namespace, NamespaceMaker
from treadle._tasks import Tasks

OPTION = "Only the operator can allow a host, with `network` under [plugins.slot-guard]."
SHOWN_REFUSALS = 10


@dataclass
class Networks:
    """What the private networks of a session share. It owns the namespaces that wait to be used."""

    hooks: Dispatcher
    log: Log
    env: Env
    tasks: Tasks = field(default_factory=Tasks)
    maker: NamespaceMaker = field(default_factory=NamespaceMaker)
    _spare: list[Namespace] = field(default_factory=list)

    def private(
        self, sandbox: Sandbox | None, *, slot: Path | None, agent_id: str | None = None
    ) -> "PrivateNetwork | None":
        """None if the sandbox leaves the network open."""
        if sandbox is None or sandbox.network is None:
            return None
        return PrivateNetwork(self, sandbox.network, slot, agent_id)

    async def take(self, ports: frozenset[int]) -> Namespace:
        for namespace in self._spare:
            if namespace.listeners.keys() == ports:
                self._spare.remove(namespace)
                return namespace
        return await self.maker.make(ports)

    def give_back(self, namespace: Namespace) -> None:
        """Most commands, such as git's, never send a packet, so the next one need not pay for a new one."""
        if namespace.unused:
            self._spare.append(namespace)
        else:
            namespace.close()

    def close(self) -> None:
        self.maker.close()
        while self._spare:
            self._spare.pop().close()


class PrivateNetwork:
    """Owns a namespace, the proxy that serves it, and the refusals that nobody has been told of yet."""

    def __init__(
        self, networks: Networks, entries: Sequence[str], slot: Path | None, agent_id: str | None
    ) -> None:
        # h11 loads only in a session that has a list.
        from treadle._network.acceptor import Acceptor
        from treadle._network.proxy import Proxy

        self._networks, self._slot, self._agent_id = networks, slot, agent_id
        self._destinations = Destinations(entries)
        self._proxy = Proxy(
            destinations=self._destinations, environ=networks.env.all, judge=self._judge, refuse=self._refuse
        )
        self._acceptor = Acceptor(networks.tasks)
        self._namespace: Namespace | None = None
        self._opening = anyio.Lock(fast_acquire=True)
        self._untold: dict[str, str] = {}

    async def namespace(self) -> Namespace:
        """It is made on first use. Raises `ProcessError`."""
        async with self._opening:
            if self._namespace is None:
                self._namespace = await self._networks.take(self._destinations.local_ports)
                self._acceptor.add(self._namespace.proxy, self._proxy.serve)
                for port, listener in self._namespace.listeners.items():
                    self._acceptor.add(listener, partial(self._proxy.forward, port=port))
            return self._namespace

    @asynccontextmanager
    async def reaching(self, urls: Iterable[str]) -> AsyncIterator[Namespace]:
        """Meanwhile these URLs' hosts can be reached too, whatever the list and the hooks say."""
        granted = set(map(_endpoint, urls))
        local = {port for host, port in granted if host == "localhost" or as_address(host) in LOCALHOST}
        granted |= {("localhost", port) for port in local}
        namespace = await self.namespace()
        ports = list(local - namespace.listeners.keys())
        with ExitStack() as undo:
            listeners = await self._networks.maker.listen(namespace, ports) if ports else []
            for port, listener in zip(ports, listeners, strict=True):
                undo.enter_context(listener)
                self._acceptor.add(listener, partial(self._proxy.forward, port=port))
                undo.callback(self._acceptor.remove, listener)
            self._proxy.granted |= granted
            undo.callback(self._proxy.granted.difference_update, granted)
            yield namespace

    def take_refusals(self) -> str:
        """Lines about what was refused since the last call, or nothing."""
        lines, self._untold = list(self._untold.values()), {}
        if len(lines) > SHOWN_REFUSALS:
            lines[SHOWN_REFUSALS:] = [f"It refused {len(lines) - SHOWN_REFUSALS} more."]
        return "\n".join([*lines, OPTION]) if lines else ""

    async def close(self) -> None:
        """Call it when no process is left inside."""
        try:
            with anyio.CancelScope(shield=True):
                await self._acceptor.close()
        finally:
            if self._namespace is not None:
                self._networks.give_back(self._namespace)
                self._namespace = None

    async def _judge(self, host: str, port: int) -> str | None:
        async def by_the_list(e: NetworkConnect) -> Verdict:
            return Verdict(deny=self._destinations.host_refusal(host, port))

        e = NetworkConnect(host=host, port=port, agent_id=self._agent_id, slot=self._slot)
        verdict: Verdict = await self._networks.hooks.emit(e, by_the_list)
        return verdict.deny

    def _refuse(self, host: str, port: int, reason: str) -> str:
        target = authority(host, port)
        line = f"The sandbox refused a connection to {target}: {reason.rstrip('.')}."
        if target not in self._untold:  # A program that retries in a loop must not flood the log.
            self._networks.log.engine(
                "network.deny", agentId=self._agent_id, slot=self._slot, host=host, port=port, reason=reason
            )
        self._untold[target] = line
        return f"{line} {OPTION}"


def _endpoint(url: str) -> tuple[str, int]:
    try:
        parts = urlsplit(url)
        return host_name(parts.hostname or ""), parts.port or (80 if parts.scheme == "http" else 443)
    except ValueError:
        raise ProcessError("the model's address is not a URL such as https://HOST:PORT") from None
