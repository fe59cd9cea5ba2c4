"""`treadle factory`: the engine, the signals and the exit code."""

import signal
from dataclasses import replace

import anyio

from treadle import Config, Engine, TreadleError
from treadle_plugins.factory.backlog import PAUSED
from treadle_plugins.factory.cli.live import Board
from treadle_plugins.factory.cli.status import listing, standings, totals
from treadle_plugins.factory.plugin import Factory
from treadle_plugins.factory.store.database import Database


async def operate(database: Database, slots: int | None, until_idle: bool) -> int:
    config = Config.read().including(["slot-guard", "gate", "factory"])
    # Outermost, the brakes see every denial, and no other plugin's block delays a question.
    outer: dict[str, dict[str, object]] = {
        name: {} for name in ("brakes", "channel") if name not in config.plugins
    }
    config = replace(config, plugins={**outer, **config.plugins})
    plugins = config.load_plugins()
    factory = next(plugin for plugin in plugins if isinstance(plugin, Factory))
    plugins.remove(factory)
    factory = replace(factory, slots=slots or factory.slots)
    board = Board(database, factory.slots)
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
        # The factory is innermost, so that every other plugin may rewrite or deny a `task.add`.
        engine = config.engine([*plugins, factory], on_record=board.read)
        async with engine, anyio.create_task_group() as group:
            group.start_soon(listen, engine)
            group.start_soon(board.show)
            await factory.run(until_idle=until_idle)
            group.cancel_scope.cancel()
    if (engine.reason or "").startswith("error"):
        raise TreadleError(f"the factory stopped with an {engine.reason}")

    tasks = standings(database)
    left = [task for task in tasks if task["state"] in ("queued", "working", "merging", "parked")]
    board.sum_up(*listing(left).split("\n")[:-1], totals(tasks))
    if any(task["state"] == "parked" for task in left):
        return 1
    asked_for = stops or engine.reason != "exit" or any(task["reason"].startswith(PAUSED) for task in left)
    return 1 if left and not asked_for else 0
