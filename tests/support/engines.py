"""Small plugins and sessions, for tests of the engine itself."""

from types import SimpleNamespace

from treadle import Engine, on
from treadle.testing import Call, Say


def hook(pattern, name=None, **options):
    """Decorates an async `(api, e, next)` into a plugin that has only that hook."""
    return lambda fn: SimpleNamespace(name=name or fn.__name__, **{fn.__name__: on(pattern, **options)(fn)})


def writes(path, heard=None):
    """A script that writes one file, and keeps what it read in `heard`."""

    def script(prompt):
        result = yield Call("Write", file_path=str(path), content="x")
        if heard is not None:
            heard.append(result)
        yield Say("written")

    return script


def echoes(prompt):
    while True:
        prompt = yield Say(prompt)


def engine_in(folder, *plugins, **options):
    return Engine(plugins, **{"run_dir": folder, "cwd": folder, "model": echoes, **options})


async def one_turn(folder, *plugins, model=echoes, **spawn):
    async with engine_in(folder, *plugins, model=model) as engine:
        agent = await engine.api.agent.spawn("go", **spawn)
        return await engine.api.agent.wait(agent.id)


def reminding(text):
    """A plugin that has the model read `text` after each compaction."""

    @hook("agent.compact")
    async def remind(api, e, next):
        return (await next(e)).adding(text)

    return remind
