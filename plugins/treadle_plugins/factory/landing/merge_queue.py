"""The merge queue: stack the ready tasks on the tip, gate the top, and land what passes."""

import secrets
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from typing import Any

from treadle import Api, TreadleError
from treadle_plugins.factory.landing import checkout
from treadle_plugins.factory.landing.gates import Verdicts
from treadle_plugins.factory.options import Options
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.store.database import StateError
from treadle_plugins.factory.store.ledger import Ledger
from treadle_plugins.factory.tasks.model import Task
from treadle_plugins.factory.tasks.outcome import Outcome
from treadle_plugins.factory.worker.jobs import Workflows
from treadle_plugins.gate import GateResult
from treadle_plugins.git import GitError

MAX_BATCH = 32


@dataclass(frozen=True)
class Layer:
    """A task's commit, on top of the layer before it."""

    task_id: str
    work: str
    commit: str


@dataclass(kw_only=True)
class MergeQueue:
    api: Api
    options: Options
    ledger: Ledger
    repo: Repository
    verdicts: Verdicts
    workflows: Workflows
    _suspects: set[str] = field(default_factory=set)
    """Work that was in a batch that met an error. Each goes alone, so that the cause holds up no other."""

    async def advance(self, tasks: list[Task]) -> str | None:
        """Land some of the tasks, send some back, or say why they wait. Gives the tip that it worked on."""
        self._suspects &= {task.work for task in tasks}
        alone = [[task] for task in tasks if task.work in self._suspects]
        tip = None
        for batch in filter(None, [[task for task in tasks if task.work not in self._suspects], *alone]):
            tip = await self._advance(batch)
        return tip

    async def _advance(self, tasks: list[Task]) -> str | None:
        tip = None
        try:
            tip = await self.repo.tip()
            if stack := await self._prove(tip, tasks):
                plan = {"worker": self.ledger.worker, "old": tip, "stack": [*map(asdict, stack)]}
                await self.workflows.run("landing", f"land-{secrets.token_hex(6)}", plan)
        except StateError:
            raise
        except (TreadleError, OSError) as error:
            works = {task.id: task.work or "" for task in tasks}
            await self._hold(works, tip, f"It cannot be merged for now: {error}")
        return tip

    async def move(self, job: str, plan: dict[str, Any]) -> dict[str, Any] | None:
        """A landing's first step. Recovered after a crash, it only finds out whether the target moved."""
        stack = [Layer(**layer) for layer in plan["stack"]]
        old, new = plan["old"], stack[-1].commit
        try:
            tip = await self.repo.tip()
            if await self.repo.contains(tip, new):
                return plan
            ours = plan["worker"] == self.ledger.worker
            if not (ours and tip == old and await self.ledger.still_merging([layer.work for layer in stack])):
                return None
            await checkout.land(self.repo, old, new)
        except (GitError, OSError) as error:
            works = {layer.task_id: layer.work for layer in stack}
            await self._hold(works, old, f"It cannot land for now: {error}")
            return None
        ids = [layer.task_id for layer in stack]
        self.api.observe("land", taskIds=ids, target=self.repo.target, old=old, new=new)
        return plan

    async def record(self, job: str, plan: dict[str, Any]) -> None:
        for layer in plan["stack"]:
            await self.ledger.record_landing(layer["task_id"], layer["commit"])

    async def _hold(self, works: dict[str, str], tip: str | None, reason: str) -> None:
        with suppress(GitError):
            if (
                tip and await self.repo.tip() == tip
            ):  # a lost race, or a remote that is away, is no task's doing
                self._suspects.update(works.values())
        for task_id, work in works.items():
            await self.ledger.delay(task_id, work, reason)

    async def _prove(self, tip: str, tasks: list[Task]) -> list[Layer]:
        """A stack whose top has passed the gate.

        A failing stack is halved from the top. Once its good half has landed, the rest makes the tree that
        is known to fail, and so is halved at once: each round narrows down the culprit.
        """
        stack = await self._stack(tip, tasks)
        while stack and (gate := await self._gate(stack)).result != "pass":
            # A gate that cannot run may be the machine's fault, so then an earlier pass proves nothing.
            again = gate.result == "unknown"
            if not self.options.allow_red and (red := await self.verdicts.red(tip, again=again)):
                return await self._find_mender(tip, tasks, red)
            if len(stack) == 1:
                detail = f"It passed alone, but fails the gate when merged onto the target. {gate.report}"
                await self.ledger.turn_back(stack[0].task_id, stack[0].work, Outcome("failed", detail))
            stack = stack[: len(stack) // 2]
        return stack

    async def _find_mender(self, tip: str, tasks: list[Task], red: str) -> list[Layer]:
        """No task is blamed for a red target, but one that makes it pass may land."""
        for task in tasks:
            if stack := await self._stack(tip, [task]):
                if (await self._gate(stack)).result == "pass":
                    return stack
                await self.ledger.delay(task.id, stack[0].work, red)
        return []

    async def _gate(self, stack: list[Layer]) -> GateResult:
        return await self.verdicts.of(stack[-1].commit, "batch", taskIds=[layer.task_id for layer in stack])

    async def _stack(self, tip: str, tasks: list[Task]) -> list[Layer]:
        stack: list[Layer] = []
        for task in tasks:
            if len(stack) < MAX_BATCH and (layer := await self._layer(task, tip, stack)):
                stack.append(layer)
        return stack

    async def _layer(self, task: Task, tip: str, stack: list[Layer]) -> Layer | None:
        assert task.base
        assert task.work
        base, work, top = task.base, task.work, stack[-1].commit if stack else tip
        if not await self.repo.obtain(work, task.ref):
            reason = f"Its work, {task.ref}, is not on this machine. Start the worker that has it."
            await self.ledger.delay(task.id, work, reason)
            return None
        if landed := await self.repo.landed(work, tip):
            await self.ledger.record_landing(task.id, landed)
            return None
        merged = await self.repo.merge(top, base, work)
        if merged.conflicts or merged.tree == await self.repo.tree(top):
            if not stack:  # else the cause may be a task that will not land, so it waits for the next round
                outcome = Outcome("no-change", "The target has this change already.")
                if files := ", ".join(merged.conflicts):
                    outcome = Outcome("conflict", f"Its merge had a conflict in: {files}.")
                await self.ledger.turn_back(task.id, work, outcome)
            return None
        commit = await self.repo.commit(merged.tree, top, message=await self.repo.message(task))
        if self.repo.remote is None and (obstacle := await checkout.obstacle(self.repo, tip, commit)):
            await self.ledger.delay(task.id, work, obstacle)
            return None
        return Layer(task.id, work, commit)
