"""A failure that the guard may have caused names the option that mends it."""

import socket
import sys

import pytest

from support import need
from support.guarded import bash
from treadle import Sandbox
from treadle_plugins import Gate, GateRun, SlotGuard
from treadle_plugins.slot_guard.hints import hints
from treadle_plugins.slot_guard.secrets import SECRET_VARIABLES
from treadle_plugins.slot_setup import SetupResult, SlotSetup

OUTSIDE = {"CORP_TOKEN": "dummy-token", "OTHER_TOKEN": "dummy-other", "OPENAI_API_KEY": "dummy-key"}
SANDBOX = Sandbox(kind="bwrap", hidden_env=SECRET_VARIABLES)


async def said_to_each(yard, command, **options):
    """What set-up, a gate and an agent give for the command."""
    need("bwrap")
    async with yard.engine(SlotGuard(**options), Gate(commands=[command]), env=OUTSIDE) as engine:

        async def set_up(e):
            done = await engine.api.process.run(["sh", "-c", command], slot=e.slot, env=e.secrets)
            return SetupResult(problem=done.stderr)

        setup = await engine.api.emit(SlotSetup(slot=yard.slot), set_up)
        gate = await engine.api.emit(GateRun(slot=yard.slot))
    async with yard.engine(SlotGuard(**options), env=OUTSIDE) as engine:
        (agent,) = await yard.play(engine, bash(command))
    return setup.problem, gate.output, agent


@pytest.mark.parametrize("sandbox", ["bwrap", "landlock"])
async def test_a_refused_write_names_writable(yard, sandbox):
    for said in await said_to_each(yard, "touch ~/.tool", sandbox=sandbox):
        assert said.count("`writable` under [plugins.slot-guard]") == 1, said


@pytest.mark.parametrize(
    ("network", "call", "advice"),
    [
        (None, "bind", '`network = ["*"]`'),
        ("localhost:{}", "bind", "so no command can serve on such a port"),
        ("example.org", "connect", '"localhost:PORT" in `network`'),
    ],
)
async def test_trouble_with_a_port_names_network(yard, network, call, advice):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        command = f"{sys.executable} -c \"import socket; socket.socket().{call}(('127.0.0.1', {port}))\""
        listed = network and [network.format(port)]
        for said in await said_to_each(yard, f"echo localhost >&2; {command}", network=listed):
            assert said.count(advice) == 1, said


async def test_a_withheld_variable_is_named_with_its_option(yard):
    setup, gate, agent = await said_to_each(yard, ': "${CORP_TOKEN:?}"')
    assert "withholds CORP_TOKEN. " in setup and "`setup_env`" in setup
    for said in (gate, agent):
        assert "withholds CORP_TOKEN. " in said and "`pass_env`" in said and "setup_env" not in said


async def test_a_variable_of_set_ups_is_named_to_a_gate_and_an_agent(yard):
    setup, *others = await said_to_each(yard, ': "${CORP_TOKEN:?}"', setup_env=["CORP_TOKEN"])
    assert setup == ""
    assert all("withholds CORP_TOKEN. " in said for said in others)


@pytest.mark.parametrize(
    "said",
    [
        "could not be queried due to a lack of valid authentication credentials (401 Unauthorized)",
        "npm error code E401",
        "ERR_PNPM_FETCH_401",
        "failed to get successful HTTP response from `http://corp.test`, got 401",
        "fatal: could not read Username for 'http://corp.test': terminal prompts disabled",
    ],
)
def test_a_refused_login_names_what_is_withheld_but_for_the_models_keys(said):
    assert "withholds CORP_TOKEN, OTHER_TOKEN. " in hints("gate", said, SANDBOX, OUTSIDE)


@pytest.mark.parametrize(
    "said", ["assert 200 == 401", "app.py:401: error", "MY_CORP_TOKEN", "Permission denied"]
)
def test_an_ordinary_failure_gets_no_hint(said):
    assert hints("gate", said, SANDBOX, OUTSIDE) == ""


def test_a_variable_that_is_passed_is_not_named():
    assert hints("gate", "CORP_TOKEN", SANDBOX.allowing(pass_env=["CORP_TOKEN"]), OUTSIDE) == ""


def test_a_refused_login_names_the_hidden_files_that_may_hold_one(tmp_path):
    (tmp_path / ".netrc").touch()
    sandbox = Sandbox(kind="bwrap", hidden=[tmp_path / ".netrc", tmp_path / ".ssh"])
    said = hints("setup", "HTTP error 401", sandbox, {})
    assert f"hides {tmp_path}/.netrc. " in said and "`secrets`" in said
