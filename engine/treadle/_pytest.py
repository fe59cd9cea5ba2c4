"""The pytest plugin. Every pytest run loads it, so the engine is imported only when a test asks for it."""

import inspect
from collections.abc import Callable, Coroutine, Iterator
from functools import wraps
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from treadle.testing.harness import Harness

Test = Callable[..., Coroutine[Any, Any, None]]
_GUARDED = pytest.StashKey[Test]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("treadle").addoption(
        "--treadle-backend",
        default="builtin",
        metavar="NAME",
        help="the backend of the treadle fixture: builtin (default), claude, codex, gemini or opencode",
    )


@pytest.fixture
def treadle(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Iterator["Harness"]:
    """Runs plugins on scripted agents: `await treadle.start(plugin)`, then `await treadle.run(script)`."""
    from treadle.testing.harness import Harness

    item, test = request.node, request.node.obj
    if not inspect.iscoroutinefunction(test):
        pytest.fail("the treadle fixture needs an async test: write `async def`", pytrace=False)
    harness = Harness(tmp_path_factory.mktemp("treadle"), request.config.getoption("treadle_backend"))
    # The test itself is wrapped, so the engine ends on whichever event loop ran it, and a failure found in
    # the log counts against the test and not its teardown.
    item.obj = item.stash[_GUARDED] = _guarded(test, harness, item)
    yield harness
    item.obj = test


def pytest_pyfunc_call(pyfuncitem: pytest.Function) -> None:
    """Hands pytest a plain function to call, unless anyio's plugin or pytest-asyncio has taken the test."""
    test = pyfuncitem.stash.get(_GUARDED, None)
    if test is None or test is not pyfuncitem.obj:
        return
    import asyncio

    @wraps(test)
    def run(**fixtures: Any) -> None:
        __tracebackhide__ = True
        asyncio.run(test(**fixtures))

    pyfuncitem.obj = run


def _guarded(test: Test, harness: "Harness", item: pytest.Item) -> Test:
    import asyncio

    @wraps(test)
    async def guarded(*args: Any, **kwargs: Any) -> None:
        __tracebackhide__ = True
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pytest.skip("Treadle runs on asyncio only")
        try:
            try:
                await test(*args, **kwargs)
            finally:
                await harness.stop()
                item.add_report_section("call", "treadle log", harness._trace())
        except (Exception, pytest.fail.Exception) as error:
            # The cause of a failed assertion is often a hook or a script that crashed before it.
            for cause in filter(None, (harness._unexpected(), *map(repr, harness._crashes[:1]))):
                error.add_note(f"\nBefore that: {cause}")
            raise
        harness._raise_crash()
        if complaint := harness._unexpected() or harness._unmet():
            pytest.fail(complaint, pytrace=False)

    return guarded
