"""A worker's life around its ticks: the checks before it starts, its heartbeat, and its leaving."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

import anyio

from treadle import Completed, ProcessRun, SetupError, TreadleError
from treadle_plugins.factory.options import LOOP_NEEDS
from treadle_plugins.factory.slots import stale_installs
from treadle_plugins.factory.slots.import_isolation import HINT
from treadle_plugins.factory.store import target, workers
from treadle_plugins.factory.store.home import locked
from treadle_plugins.factory.store.tasks import held_by_jobs
from treadle_plugins.factory.tasks.model import State
from treadle_plugins.factory.tasks.wording import sentence
from treadle_plugins.factory.worker.recovery import record_if_landed, release_interrupted, salvage
from treadle_plugins.factory.worker.tick import Loop


class _Heartbeat:
    """Owns when this worker last showed that it lives, and until when a gap in that counts."""

    def __init__(self, loop: Loop) -> None:
        self._loop, self._takeover = loop, loop.options.takeover
        self._last = self._steady_from = anyio.current_time()

    @property
    def is_steady(self) -> bool:
        return self._steady_from <= anyio.current_time() <= self._last + self._takeover / 2

    async def beat(self) -> None:
        await self._loop.store.write(workers.beat, self._loop.worker, self._takeover)
        now = anyio.current_time()
        if now > self._last + self._takeover / 2:
            self._steady_from = now + self._takeover
        self._last = now


async def work_shift(loop: Loop, *, until_idle: bool) -> None:
    store, repo, options, home = loop.store, loop.repo, loop.options, loop.store.database.home
    await _check_plugins(loop)
    with locked(home.lock_file) as is_ours:
        if not is_ours:
            raise SetupError(
                f"another `treadle factory` is already running on {home.state_dir}. Give that one more "
                "slots, or run this one in a clone of its own, with a shared `database` and `remote`."
            )
        backend = loop.api.agent.backend().name
        await store.write(target.set_target, repo.target, backend, is_named=bool(options.target))
        how = ", by pull request" if loop.syncs else " of the remote" if repo.remote else ""
        loop.api.session.tell(f"Tasks land on the branch {repo.target}{how}.")
        for warning in stale_installs.warnings(options, loop.api.session.cwd):
            loop.api.session.tell(f"factory: {warning}")
        await store.write(workers.join, loop.worker, home.name, options.takeover)
        try:
            async with loop.slots.in_background(), anyio.create_task_group() as group:
                heartbeat = _Heartbeat(loop)
                group.start_soon(_every_beat, loop, heartbeat.beat)
                await salvage(store, loop.slots)
                await loop.slots.check_filters()
                await _check_target(loop)
                await loop.landings.record_late_ones()
                await _serve(loop, heartbeat, until_idle=until_idle)
                group.cancel_scope.cancel()
        finally:
            with anyio.CancelScope(shield=True), suppress(TreadleError):
                await _leave(loop)


async def _serve(loop: Loop, heartbeat: _Heartbeat, *, until_idle: bool) -> None:
    async with loop.jobs.launched(loop.handlers), anyio.create_task_group() as group:
        await _take_over(loop, None)
        if loop.store.database.shared:
            group.start_soon(_every_beat, loop, partial(_take_over, loop, heartbeat))
        await loop.keep_ticking(until_idle=until_idle)
        # DBOS records a job's end a moment after it, and until then the job keeps its place in its queue.
        with anyio.move_on_after(2):
            while loop.worker in (await loop.jobs.unfinished()).values():
                await anyio.sleep(0.01)
        group.cancel_scope.cancel()


async def _check_plugins(loop: Loop) -> None:
    for name in LOOP_NEEDS:
        if not loop.api.session.provides(name):
            raise SetupError(f"the factory's loop needs the plugin {name}")

    async def inspect(e: ProcessRun) -> Completed:
        if e.sandbox and e.sandbox.kind == "none" and e.sandbox.note:
            raise SetupError(
                f'{e.sandbox.note} To run the factory all the same, set sandbox = "none" under '
                "[plugins.slot-guard]."
            )
        git_dir = loop.repo.git_dir.resolve()
        is_open = e.sandbox is None or any(git_dir.is_relative_to(root) for root in e.sandbox.writable)
        if is_open or (e.sandbox and e.sandbox.kind == "none" and not loop.api.session.provides("walls")):
            loop.api.session.tell(
                f"Agents can write {git_dir}, so a review cannot stop one that means to cheat."
            )
        return Completed()

    await loop.api.emit(ProcessRun(argv=["true"], cwd=loop.root, slot=loop.root), inspect)
    if loop.store.database.shared and not (loop.options.review or loop.api.env.get("PGPASSWORD")):
        loop.api.session.tell(
            "PGPASSWORD is not set, so agents may be able to log in to the database as this worker does, and "
            "lift the review of a single task. Give the database a password, or set review = true."
        )


async def _check_target(loop: Loop) -> None:
    if red := await loop.target.problem(await loop.repo.tip(), again=True):
        if not loop.options.allow_red:
            raise SetupError(
                f"{sentence(red)}\n{HINT} If the tasks are meant to mend it, set allow_red = true."
            )
        loop.api.session.tell(f"The target {loop.repo.target} fails its gate. Going on, by allow_red.")


async def _every_beat(loop: Loop, duty: Callable[[], Awaitable[object]]) -> None:
    while True:
        await anyio.sleep(loop.options.takeover / 5)
        await duty()


async def _take_over(loop: Loop, heartbeat: _Heartbeat | None) -> None:
    # They are read in this order, so that a job or a worker that begins meanwhile is not taken for lost.
    busy, jobs = await loop.store.read(held_by_jobs), await loop.jobs.unfinished()
    living = {loop.worker, *await loop.store.read(workers.living)}
    if heartbeat and not heartbeat.is_steady:
        return  # What silenced the others may be an outage of the database, which silenced us too.
    await loop.jobs.cancel([job for job, worker in jobs.items() if worker not in living])
    lost = [task for task in busy if task.worker not in living]
    for worker in {task.worker for task in lost}:
        loop.api.observe("takeover", worker=worker)
    await release_interrupted(loop.store, loop.repo, lost)


async def _leave(loop: Loop) -> None:
    for task in await loop.store.read(held_by_jobs):
        if task.worker == loop.worker and task.state is State.MERGING:
            # A landing's git outlives the loop, so the task stays marked for the next loop to ask again.
            await record_if_landed(loop.store, loop.repo, task)
        elif task.worker == loop.worker:
            await release_interrupted(loop.store, loop.repo, [task])
    await loop.store.write(workers.leave, loop.worker)
