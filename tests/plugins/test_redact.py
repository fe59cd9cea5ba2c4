import pytest

from treadle import Gemini, SetupError, SpawnDenied, on
from treadle.testing import Call
from treadle_plugins import Redact, SecretList, SlotGuard

SECRET = "dummy-value-0123456789"


async def results(treadle, *calls, **options):
    read = []

    def script(prompt):
        for call in calls:
            read.append((yield call))

    await treadle.run(script, **options)
    return read


async def test_a_secret_variable_is_masked_with_no_other_plugin(treadle):
    await treadle.start(Redact(), env={"DEPLOY_TOKEN": SECRET, "COLOUR": "ultramarine"})
    assert await results(treadle, Call("Bash", command="echo $DEPLOY_TOKEN $COLOUR")) == [
        "[redacted] ultramarine"
    ]


async def test_a_variable_that_a_plugin_named_to_the_guard_is_masked(treadle):
    class Names:
        @on(SecretList)
        async def name(self, api, e, next):
            await next(e.including(variables=["HOUSE_*"]))

    (treadle.cwd / "f").write_text(SECRET)
    await treadle.start(Redact(), SlotGuard(), Names(), env={"HOUSE_WORD": SECRET})
    assert await results(treadle, Call("Read", file_path="f"), slot=treadle.cwd) == ["1\t[redacted]"]


async def test_a_pattern_is_masked(treadle):
    await treadle.start(Redact(patterns=[r"card-\d+"]))
    assert await results(treadle, Call("Bash", command="echo card-$((6 * 7))")) == ["[redacted]"]


@pytest.mark.parametrize(
    ("pattern", "search", "shown"),
    [
        (r"(?m)^WORD=.*", "WORD|open", ["f:1:[redacted]", "f:5:open"]),
        (
            r"(?s)BEGIN.*?END",
            "inside|open",
            ["f:3:[A hook changed this line. Read the file to see it.]", "f:5:open"],
        ),
    ],
)
async def test_grep_shows_no_more_of_a_file_than_read_would(treadle, pattern, search, shown):
    (treadle.cwd / "f").write_bytes(b"WORD=dummy\r\nBEGIN\r\ninside\r\nEND\r\nopen\r\n")
    await treadle.start(Redact(patterns=[pattern]))
    [found] = await results(treadle, Call("Grep", pattern=search, glob="f", output_mode="content"))
    assert found.split("\n") == shown


async def test_a_line_of_a_large_file_is_masked_by_itself(treadle):
    (treadle.cwd / "f").write_text("WORD=dummy\n" + "more\n" * 300_000)
    await treadle.start(Redact(patterns=[r"(?m)^WORD=.*"]))
    assert await results(treadle, Call("Grep", pattern="WORD", path="f", output_mode="content")) == [
        "f:1:[redacted]"
    ]


@pytest.mark.parametrize("patterns", [["("], "card"])
async def test_bad_patterns_stop_the_start(treadle, patterns):
    with pytest.raises(SetupError, match="regular expression"):
        await treadle.start(Redact(patterns=patterns))


async def test_the_mask_is_not_written_over_a_secret(treadle):
    (treadle.cwd / "f").write_text(f"key={SECRET}\n")
    await treadle.start(Redact(), env={"DEPLOY_TOKEN": SECRET})
    over, elsewhere = (Call("Write", file_path=name, content="key=[redacted]\nmore\n") for name in "fg")
    denied, written = await results(treadle, over, elsewhere)
    assert "Use Edit" in denied and "Wrote" in written
    assert SECRET in (treadle.cwd / "f").read_text()


async def test_an_agent_whose_results_cannot_be_masked_is_refused(treadle):
    await treadle.start(Redact(), backends=[Gemini(name="own", tools="own")])
    with pytest.raises(SpawnDenied, match='tools = "engine"'):
        await treadle.run(backend="own")
