"""`treadle claude`."""

from typing import Any

import typer
from typer.core import TyperGroup


class _PassingOn(TyperGroup):
    """Leaves the arguments as they were typed, `--` included, because they are another program's."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        super().parse_args(ctx, ["--help"] if args == ["--help"] else [])
        ctx.obj = args
        return []


claude = typer.Typer(cls=_PassingOn, subcommand_metavar="[--without PLUGIN]... [ARGS]...")


@claude.callback(invoke_without_command=True)
def _start(context: typer.Context) -> None:
    """Start your interactive Claude Code under the plugins of treadle.toml.

    ARGS go to Claude Code, and -h lists them. Before those, --without PLUGIN leaves a plugin out.
    """
    from treadle import Config, SetupError
    from treadle._interactive.fit import fitted
    from treadle._interactive.launch import Launch
    from treadle._interactive.processes import Ready, run_beside_engine

    arguments, without = list(context.obj), []
    while arguments and arguments[0].partition("=")[0] == "--without":
        name = arguments.pop(0).partition("=")[2]
        if not (name or arguments):
            raise SetupError("--without needs the name of a plugin")
        without.append(name or arguments.pop(0))
    config = Config.read()
    launch = Launch.checked(config, arguments)
    config, notes = fitted(config, without, launch.settings_files)

    async def serve(ready: Ready) -> None:
        from treadle._interactive.session import InteractiveSession

        await InteractiveSession(config, launch, notes).serve(ready)

    run_beside_engine(serve)
