from types import SimpleNamespace

import pytest

from support.engines import engine_in, hook
from support.faulty import Bell
from treadle import Config, Engine, Need, SetupError, event, on
from treadle_plugins import Factory, Gate


def noting(name, heard, pattern=Bell, declares=None, **options):
    async def note(api, e, next):
        heard.append(name)

    plugin = hook(pattern, name, **options)(note)
    vars(plugin).update(declares or {})
    return plugin


def quiet(name, **declares):
    return noting(name, [], declares=declares)


async def loaded(folder, *plugins, **options):
    async with engine_in(folder, *plugins, **options) as engine:
        return " ".join(engine.api.session.plugins)


@pytest.mark.parametrize("where", ["hook", "plugin"])
async def test_tryfirst_and_trylast_move_to_the_ends_and_keep_their_listed_order(tmp_path, where):
    heard = []
    places = {"z1": "trylast", "m1": "", "a1": "tryfirst", "z2": "trylast", "a2": "tryfirst", "m2": ""}
    flags = {name: {place: True} if place else {} for name, place in places.items()}
    plugins = [
        noting(name, heard, **flag) if where == "hook" else noting(name, heard, declares=flag)
        for name, flag in flags.items()
    ]
    async with engine_in(tmp_path, *plugins) as engine:
        await engine.api.emit(Bell())
    assert heard == ["a1", "a2", "m1", "m2", "z1", "z2"]


async def test_a_hooks_own_place_wins_over_its_plugins(tmp_path):
    heard = []
    both = noting("both", heard, declares={"trylast": True}, tryfirst=True)
    async with engine_in(tmp_path, noting("plain", heard), both) as engine:
        await engine.api.emit(Bell())
    assert heard == ["both", "plain"]


async def test_an_event_that_nobody_listed_is_ordered_alike(tmp_path):
    heard, unlisted = [], event("tool.unlisted")(type("Unlisted", (), {}))
    plugins = noting("inner", heard, "tool.*"), noting("outer", heard, "tool.*", tryfirst=True)
    async with engine_in(tmp_path, *plugins, noting("other", heard, "turn.*")) as engine:
        await engine.api.emit(unlisted())
    assert heard == ["outer", "inner"]


async def test_a_blocked_plugin_hears_nothing(tmp_path):
    heard = []
    async with engine_in(
        tmp_path, noting("a", heard), noting("b", heard), "todo", blocked=["a", "todo"]
    ) as e:
        await e.api.emit(Bell())
        assert (heard, e.api.session.plugins) == (["b"], ("b",))


def test_a_blocked_file_is_not_even_read(tmp_path):
    (tmp_path / "broken.py").write_text("raise SystemExit")
    (tmp_path / "treadle.toml").write_text('blocked = ["broken.py"]\n[plugins."./broken.py"]')
    assert Config.read(tmp_path).engine()._plugins == {}


def test_a_command_cannot_lose_its_guard_to_a_block(tmp_path):
    with pytest.raises(SetupError, match="needs the plugin slot-guard, which is blocked"):
        Config(cwd=tmp_path, blocked=["slot-guard"]).including(["slot-guard"])


async def test_what_a_plugin_needs_is_loaded_where_it_says(tmp_path):
    needy = quiet("needy", plugin_needs=("todo", Need("brakes", outermost=True)))
    assert await loaded(tmp_path, quiet("a"), needy, quiet("z")) == "brakes a needy z todo"


async def test_a_need_is_met_by_a_plugin_that_provides_it(tmp_path):
    plugins = quiet("needy", plugin_needs=("gate",)), quiet("ci", plugin_provides=("gate",))
    async with engine_in(tmp_path, *plugins) as engine:
        session = engine.api.session
    assert (session.plugins, session.provides("gate"), session.provides("walls")) == (
        ("needy", "ci"),
        True,
        False,
    )


@pytest.mark.parametrize(
    ("listed", "blocked", "nested"),
    [
        ("factory gate mine", (), "brakes channel gate mine slot-guard protect factory"),
        ("mine brakes slot-guard factory gate", (), "channel mine brakes slot-guard gate protect factory"),
        ("gate own-protect factory", (), "brakes channel gate protect slot-guard treadle-protect factory"),
        ("gate protect factory", ["brakes"], "channel gate protect slot-guard factory"),
    ],
)
def test_the_factory_nests_its_plugins_as_it_always_has(tmp_path, listed, blocked, nested):
    made = {
        "factory": Factory().fully_equipped(),
        "gate": Gate(commands=["true"]),
        "mine": quiet("mine"),
        "own-protect": quiet("protect"),
    }
    engine = Engine([made.get(name, name) for name in listed.split()], run_dir=tmp_path, blocked=blocked)
    assert " ".join(engine._plugins) == nested


@pytest.mark.parametrize(
    ("plugin", "blocked", "message"),
    [
        (quiet("p"), ["brakse"], "cannot block the unknown plugin 'brakse'. Did you mean 'brakes'"),
        (quiet("p", plugin_needs=("todo",)), ["todo"], "plugin p needs todo, which is blocked"),
        (quiet("p", plugin_needs=("tood",)), [], "plugin p needs tood: unknown plugin"),
        (quiet("p", plugin_needs=("./mine.py",)), [], "and not a file"),
        (quiet("p", plugin_needs="todo"), [], "plugin_needs is a tuple"),
        (quiet("p", tryfirst=True, trylast=True), [], "cannot be both"),
        (noting("p", [], tryfirst=True, trylast=True), [], "hook note: it cannot be both"),
    ],
)
def test_a_declaration_that_cannot_be_met_stops_the_start(tmp_path, plugin, blocked, message):
    with pytest.raises(SetupError, match=message):
        Engine([plugin], run_dir=tmp_path, blocked=blocked)


def test_two_plugins_cannot_share_a_name(tmp_path):
    with pytest.raises(SetupError, match="two plugins are named 'twin'"):
        Engine([quiet("twin"), quiet("twin")], run_dir=tmp_path)


def test_a_plugins_properties_are_not_run(tmp_path):
    class Touchy(SimpleNamespace):
        @property
        def secret(self):
            pytest.fail("it was read")

        @on("turn.start")
        async def look(self, api, e, next): ...

    assert [*Engine([Touchy()], run_dir=tmp_path)._plugins] == ["touchy"]


async def test_a_plugin_can_ask_who_provides_a_feature(tmp_path):
    plugins = quiet("ci", plugin_provides=("gate",)), quiet("other"), quiet("gate")
    async with engine_in(tmp_path, *plugins) as engine:
        assert engine.api.session.providers("gate") == ["ci", "gate"]
