"""`tool.check` never sees input that fails the tool's schema."""

from dataclasses import replace

import pytest

from support.engines import hook
from treadle import Tool, ToolResult, on, tool
from treadle.testing import Call


class Guard:
    def __init__(self, schema=None):
        self.checked = []
        self.schema = schema or {"properties": {"n": {"type": "integer"}}, "required": ["n"]}

    @on("session.start")
    async def offer(self, api, e, next):
        async def run(agent, input):
            return ToolResult(text="ran")

        api.offer(Tool(name="late", description="Count.", schema=self.schema, run=run))
        await next(e)

    @tool
    async def add(self, api, agent, a: int):
        return a

    @on("tool.check")
    async def check(self, api, e, next):
        self.checked.append(e.input)
        return await next(e)


async def result_of(treadle, call, *plugins):
    def script(prompt):
        yield call

    await treadle.start(*plugins)
    await treadle.run(script)
    return treadle.records("tool.result")[0]


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (Call("Bash"), "command: Field required"),
        (Call("Bash", command=["ls"]), "command: Input should be a valid string"),
        (Call("Write", file_path=None, content=""), "file_path: Field required"),
        (Call("add", a="one"), "a: Input should be a valid integer"),
        (Call("late"), "'n' is a required property"),
        (Call("late", n="one"), "n: 'one' is not of type 'integer'"),
    ],
)
async def test_the_model_reads_the_schemas_error_and_no_guard_is_asked(treadle, call, error):
    result = await result_of(treadle, call, guard := Guard())
    assert error in result["text"] and result["isError"]
    assert guard.checked == []


@pytest.mark.parametrize(
    ("given", "rewritten", "checked"),
    [({}, {"a": 1}, [{"a": 1}]), ({"a": 1}, {}, [])],
    ids=["mends", "breaks"],
)
async def test_the_input_is_judged_after_rewrites(treadle, given, rewritten, checked):
    @hook("tool.call")
    async def rewrite(api, e, next):
        return await next(replace(e, input=rewritten))

    await result_of(treadle, Call("add", **given), rewrite, guard := Guard())
    assert guard.checked == checked


@pytest.mark.parametrize("field", [{"pattern": r"\p{L}"}, {"$ref": "urn:elsewhere"}])
async def test_a_schema_that_cannot_be_applied_leaves_the_input_to_the_guard_and_the_tool(treadle, field):
    guard = Guard({"properties": {"n": field}})
    assert (await result_of(treadle, Call("late", n="x"), guard))["text"] == "ran"
    assert guard.checked == [{"n": "x"}]
