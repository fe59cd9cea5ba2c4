"""A secret that set-up alone is given reaches no agent, gate, record or commit. All of these are dummies."""

import pytest

from support.cloning import listener, notes, plain_git
from support.factory import Shop
from treadle import Engine, SetupError, TreadleError
from treadle_plugins import Factory, Gate, SlotGuard
from treadle_plugins.factory.repository import Repository
from treadle_plugins.factory.slots.pool import Slots

# Neither its name nor its looks give it away.
NAME, VALUE = "CORP_LOGIN", "plain words [a/b].*\\1&$"
MARK = "[removed secret: CORP_LOGIN]"


@pytest.fixture
def shop(tmp_path):
    return plain_git(Shop(tmp_path, {".gitignore": "ignored\n", "settings": "login=\n"}))


async def after_set_up(shop, command, value=VALUE, then="true"):
    """The slot, and what `then` prints in it."""
    guard, env = SlotGuard(setup_env=[NAME]), {**shop.env, NAME: value}
    async with Engine([guard], run_dir=shop.state, cwd=shop.repo, env=env) as engine:
        factory = Factory(setup=[command])
        repo = await Repository.open(engine.api, factory)
        slot = await Slots(engine.api, factory, repo, shop.slots / "pool", None).open(
            "task", await repo.tip()
        )
        return slot, (await engine.api.process.run(["sh", "-c", then], slot=slot.path)).stdout


async def test_a_task_merges_and_the_value_is_nowhere(shop):
    setup = f'test -n "${NAME}" && printenv {NAME} | tee ignored new "$UV_CACHE_DIR"'
    script, _ = listener('{ env; cat ignored new "$UV_CACHE_DIR"; } > seen; sed -i /removed/d seen; cat new')
    gate = Gate(commands=[f'env; test -z "${NAME}"'])
    shop.add(task="task")

    tasks = await shop.drain(
        script, setup=[setup], gate=gate, guard=SlotGuard(setup_env=[NAME]), env={NAME: VALUE}
    )

    assert tasks["task"]["state"] == "merged"
    assert f"\n{NAME}=\n" in f"\n{shop.git('show', 'main:seen')}\n"
    assert MARK in shop.records("tool.result")[0]["text"]
    files = b"".join(path.read_bytes() for path in shop.root.rglob("*") if path.is_file())
    assert b"plain words" not in files + shop.git("log", "--all", "-p").encode()


@pytest.mark.parametrize("file", ["settings", "ignored", ".git/config", "'-a b\nc'", '"$PIP_CACHE_DIR"'])
async def test_a_file_that_set_up_writes_gets_a_mark_in_its_place(shop, file):
    _, shown = await after_set_up(shop, f'printf "# %s\\n" "${NAME}" >> {file}', then=f"tail -n 1 -- {file}")
    assert shown == f"# {MARK}\n"
    assert "setup wrote its secret to" in notes(shop)


async def test_a_set_up_that_fails_neither_shows_the_value_nor_leaves_it(shop):
    slot, _ = await after_set_up(shop, f"printenv {NAME} | tee ignored; false")
    assert f"exit code 1:\n{MARK}" in slot.problem
    assert (slot.path / "ignored").read_text() == f"{MARK}\n"


async def test_of_an_address_only_the_password_is_taken_out(shop):
    address = "https://me:dummy-password@index.test/simple"
    slot, _ = await after_set_up(shop, f"printenv {NAME} > ignored", address)
    assert (slot.path / "ignored").read_text() == f"https://me:{MARK}@index.test/simple\n"


async def test_a_value_that_cannot_be_taken_out_leaves_no_slot(shop):
    with pytest.raises(TreadleError, match="cannot take set-up's secrets out"):
        await after_set_up(shop, f"mkdir locked && printenv {NAME} > locked/file && chmod 500 locked")
    assert not shop.leftovers()


async def test_a_value_that_is_too_short_to_mask_is_named(shop):
    await after_set_up(shop, "true", "short")
    assert f"{NAME} is too short to be masked" in notes(shop)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"setup_env": "A"}, "setup_env is a list"),
        ({"setup_env": ["A=dummy-value"]}, "only names"),
        ({"setup_env": ["UV_*"]}, "only names"),
        ({"setup_env": ["A"], "pass_env": ["A"]}, "gives it to agents too"),
    ],
)
async def test_a_bad_entry_refuses_the_start(tmp_path, options, cause):
    with pytest.raises(SetupError, match=cause) as refusal:
        async with Engine([SlotGuard(**options)], run_dir=tmp_path):
            pass
    assert "dummy-value" not in str(refusal.value)
