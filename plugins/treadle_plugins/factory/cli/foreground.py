"""`treadle factory`: the engine, the signals and the exit code."""

import signal
import time
from dataclasses import replace
from pathlib import Path

import anyio

from treadle import Config, Engine, TreadleError, printable
from treadle_plugins.factory.cli.listing import sections, totals
from treadle_plugins.factory.cli.live import LiveTable
from treadle_plugins.factory.cli.task_branch import checked_out_task, checkout_for, refuse_its_settings
from treadle_plugins.factory.operator import reports
from treadle_plugins.factory.plugin import Factory
from treadle_plugins.factory.store.database import Database
from treadle_plugins.factory.store.target import stored_target
from treadle_plugins.factory.store.views import Overview
from treadle_plugins.factory.tasks.model import OPEN, State
from treadle_plugins.factory.tasks.waiting import all_wait_for_people
from treadle_plugins.protect.plugin import Protect


async def run_in_foreground(database: Database, slots: int | None, until_idle: bool) -> int:
    config = Config.read(checkout_for(Path())).including(["factory"])
    if taken := checked_out_task(config.cwd):
        with database.reading() as db:
            target = stored_target(db)
        # To load a plugin is to run it, so the first look comes before that.
        run_dir = config.cwd / ".treadle"
        async with Engine([Protect()], run_dir=run_dir, cwd=config.cwd, announce=False) as bare:
            await refuse_its_settings(bare.api, config, taken, target)
    plugins = config.load_plugins()
    listed = next(plugin for plugin in plugins if isinstance(plugin, Factory))
    factory = replace(listed, slots=slots or listed.slots).fully_equipped()
    plugins = [factory if plugin is listed else plugin for plugin in plugins]
    table = LiveTable(database, factory.slots)
    stops: list[signal.Signals] = []

    async def listen(engine: Engine) -> None:
        async for number in signals:
            stops.append(number)
            if stops == [signal.SIGINT]:
                engine.api.session.tell("Winding down: work under way may end. Ctrl-C again stops at once.")
                factory.wind_down()
            else:
                engine.api.session.tell("Stopping. All work is being saved.")
                engine.api.session.end("interrupted")

    # Under nohup, a hang-up stays ignored.
    heard = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) != signal.SIG_IGN]
    with anyio.open_signal_receiver(signal.SIGINT, *heard) as signals:
        engine = config.engine(plugins, on_record=table.read)
        async with engine, anyio.create_task_group() as group:
            if taken:  # By now the plugins can name their own files.
                await refuse_its_settings(engine.api, config, taken, target)
            group.start_soon(listen, engine)
            group.start_soon(table.show)
            await factory.run(until_idle=until_idle)
            group.cancel_scope.cancel()
    if (engine.reason or "").startswith("error"):
        raise TreadleError(f"the factory stopped with an {engine.reason}")

    with database.reading() as db:
        left = reports.status(db, time.time(), reports.Filter(states=OPEN))
    table.sum_up(printable("\n".join([*sections(left.tasks), totals(left.overview)])))
    was_stopped = bool(stops) or engine.reason != "exit"
    return (
        1 if factory.sync_trouble and not was_stopped else _exit_code(left.overview, was_stopped=was_stopped)
    )


def _exit_code(left: Overview, *, was_stopped: bool) -> int:
    if any(task.state is State.PARKED for task in left.tasks):
        return 1
    is_paused = left.around.paused is not None and left.around.paused.kind == "paused"
    return 0 if was_stopped or is_paused or all_wait_for_people(left.tasks, left.around) else 1
