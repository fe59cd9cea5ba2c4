"""`treadle probe`."""

from pathlib import Path
from typing import Annotated

import typer


def probe(
    cases: Annotated[
        list[str] | None, typer.Argument(help="Names or .py files. The default is PROBE_CASE, or else all.")
    ] = None,
    backend: Annotated[
        str, typer.Option(help="builtin, claude, codex, gemini, opencode or your own.")
    ] = "builtin",
    tools: Annotated[str | None, typer.Option(help="Whose tools a CLI uses: own or engine.")] = None,
    out: Annotated[Path | None, typer.Option(help="Log each case to OUT/CASE/log.jsonl.")] = None,
    scale: Annotated[float | None, typer.Option(help="Multiplies every duration. [default: 0.02]")] = None,
    without: Annotated[
        list[str] | None, typer.Option(help="Leave a plugin out, to see its probe fail.")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Use a real model, billed to your account.")] = False,
    model: Annotated[str | None, typer.Option(help="The model for --live.")] = None,
    json: Annotated[bool, typer.Option("--json", help="Print the verdicts as JSON.")] = False,
) -> None:
    """Check the guarantees on a backend, offline."""
    import os
    import signal

    import anyio

    from treadle import Config, SetupError, load_backend
    from treadle_probes import display
    from treadle_probes.probe import Trial
    from treadle_probes.runner import Runner, installed_cases, load_probe
    from treadle_probes.settings import read_run_folder, read_scale

    config = Config.read()
    if model and not live:
        raise SetupError("--model needs --live: otherwise a script stands in for the model")
    if live and not model and backend == config.backend and isinstance(config.model, str):
        model = config.model
    if live and not model and backend == "builtin":
        raise SetupError("--live on builtin needs a model, such as --model anthropic:NAME")
    chosen = {"tools": tools} if tools and (backend, tools) != ("builtin", "engine") else {}
    engine = load_backend(backend, {**config.backends.get(backend, {}), **chosen})
    factor = read_scale(os.environ.get("PROBE_SCALE") if scale is None else scale)
    names = list(dict.fromkeys(cases or filter(None, [os.environ.get("PROBE_CASE")]))) or installed_cases()
    base = out.resolve() if out else read_run_folder(os.environ.get("PROBE_RUN"))

    def trial(case: str) -> Trial:
        run = base / Path(case).name.removesuffix(".py") if out or len(names) > 1 else base
        env: dict[str, str | None] = {"XDG_CACHE_HOME": str(run / "cache")}  # so nothing is written elsewhere
        return Trial(case=case, run=run, scale=factor, live=live, backend=engine, config=config, env=env)

    trials = [(load_probe(case), trial(case)) for case in names]
    display.begin(names, backend, live)
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))
    results = anyio.run(Runner(without or (), model, display.progress).run, trials)
    (display.as_json if json else display.as_table)(results)
    if any(result.verdict == "fail" for result in results):
        raise typer.Exit(1)
