"""Charges what agents cost to their tasks, and to `max_cost`."""

from dataclasses import dataclass, field

import anyio

from treadle import Agent, Api, Usage
from treadle_plugins.factory.store import holds
from treadle_plugins.factory.store.tasks import TaskStore, Transaction, lookup
from treadle_plugins.factory.tasks.happenings import Charged


@dataclass
class Costs:
    """Owns how much of each open agent's cost has been charged, so that nothing is charged twice."""

    api: Api
    store: TaskStore
    max_cost: float | None
    _charged: dict[str, float] = field(default_factory=dict)

    async def charge(self, agent: Agent) -> None:
        if (cost := (agent.usage.cost or 0) - self._charged.get(agent.id, 0)) > 0:
            self._charged[agent.id] = agent.usage.cost or 0
            with anyio.CancelScope(shield=True):
                await self.store.transact(self._charge, str(agent.labels.get("task", "")), cost)

    async def close_turn(self, agent: Agent, usage: Usage) -> None:
        await self.charge(agent)
        self._charged = {a.id: self._charged[a.id] for a in self.api.agent.list() if a.id in self._charged}
        if self.max_cost and usage.output_tokens and usage.cost is None:
            self.api.session.tell("factory: a model has no known cost, so max_cost cannot count it.")

    def _charge(self, tx: Transaction, task_id: str, cost: float) -> None:
        if task := lookup(tx.db, task_id):
            tx.apply(task, Charged(cost))
        holds.spend(tx, cost, self.max_cost)
