"""`treadle run`."""

from pathlib import Path
from typing import Annotated

import typer


def run(
    prompt: Annotated[
        str | None, typer.Argument(help="What to ask of an agent. Plugins may spawn others.")
    ] = None,
    plugin: Annotated[
        list[str] | None, typer.Option("--plugin", "-p", help="Load a plugin beside those in treadle.toml.")
    ] = None,
    without: Annotated[
        list[str] | None, typer.Option(metavar="PLUGIN", help="Leave a plugin out, whoever asks for it.")
    ] = None,
    backend: Annotated[
        str | None, typer.Option(help="builtin, claude, codex, gemini, opencode or your own.")
    ] = None,
    model: Annotated[str | None, typer.Option(help="A model's name, or script:FILE.py:FUNCTION.")] = None,
    slot: Annotated[Path | None, typer.Option(help="Keep the agent in this folder, with slot-guard.")] = None,
    run_dir: Annotated[Path, typer.Option(help="Where log.jsonl goes.")] = Path(".treadle"),
    stay: Annotated[
        bool, typer.Option("--stay", help="Go on when idle, until the session is ended.")
    ] = False,
) -> None:
    """Run one session, until it is idle."""
    from dataclasses import replace

    from treadle import Config, SetupError
    from treadle._cli.session import run_session

    config = Config.read()
    config = replace(config, blocked=(*config.blocked, *(without or ())))
    config = config.including([*(plugin or ()), *(["slot-guard"] if slot else ())])
    if backend not in (None, config.backend) and not str(config.model).startswith("script:"):
        # The configured model belongs to the other backend.
        config = replace(config, model=None)
    config = replace(config, backend=backend or config.backend, model=model or config.model)
    if prompt is not None and not prompt.strip():
        raise SetupError("the prompt is empty")
    if prompt is None and not config.plugins:
        raise SetupError(
            'there is nothing to run: give a prompt, as in treadle run "Fix the build", or a plugin'
        )
    if not run_session(config, prompt, slot=slot, run_dir=run_dir, stay=stay):
        raise typer.Exit(1)
