"""Tools whose schema is a union at the top."""

import pytest
from jsonschema import Draft202012Validator

from support.engines import hook
from support.providers import Api
from treadle import Tool
from treadle._tools.schemas import with_plain_top
from treadle.backends import ToolSpec

TEXT, NUMBER = {"type": "string"}, {"type": "integer"}
BY_ID = {
    "properties": {"repo": TEXT, "key": NUMBER},
    "required": ["repo", "key"],
    "additionalProperties": False,
}
BY_URL = {"properties": {"repo": TEXT, "key": TEXT, "url": TEXT}, "required": ["repo", "url"]}
IN_A_BRANCH = {"$ref": "#/anyOf/0/properties/repo"}
GOOD = [{"repo": "a", "key": 1}, {"repo": "a", "key": "k", "url": "u"}]


def plain(schema):
    return with_plain_top(ToolSpec(name="find", description="Find.", schema=schema))


@pytest.mark.parametrize(
    "schema",
    [
        {"anyOf": [BY_ID, BY_URL]},
        {"oneOf": [{"$ref": "#/$defs/id"}, BY_URL], "$defs": {"id": BY_ID}},
        {"anyOf": [BY_ID, {**BY_URL, "properties": {**BY_URL["properties"], "url": IN_A_BRANCH}}]},
        {"allOf": [{"required": ["repo"]}, {"anyOf": [BY_ID, BY_URL]}, True]},
        {"$ref": "#/$defs/top", "$defs": {"top": {"anyOf": [BY_ID, BY_URL]}}},
    ],
)
def test_the_plain_schema_takes_each_branch_and_still_wants_what_all_of_them_want(schema):
    flat = plain(schema).schema
    assert flat["type"] == "object" and not flat.keys() & {"anyOf", "oneOf", "allOf", "$ref"}
    validator = Draft202012Validator(flat)
    assert all(map(validator.is_valid, GOOD))
    assert not validator.is_valid({"key": 1}) and not validator.is_valid({"repo": 5})


@pytest.mark.parametrize("reference", ["#", "#/$defs/gone"])
def test_a_reference_that_loops_or_leads_nowhere_adds_nothing(reference):
    assert plain({"allOf": [{"$ref": reference}, BY_URL]}).schema["required"] == ["repo", "url"]


async def test_the_provider_gets_the_plain_schema_and_the_choices_in_words(tmp_path):
    @hook("session.start")
    async def offer(api, e, next):
        api.offer(Tool(name="find", description="Find.", schema={"oneOf": [BY_ID, BY_URL]}, run=None))

    server = Api("anthropic")
    await server.turn(lambda prompt: (yield from ()), tmp_path, offer)
    (sent,) = (tool for tool in server.requests[0].body["tools"] if tool["name"] == "find")
    assert "oneOf" not in sent["input_schema"] and "url" in sent["input_schema"]["properties"]
    assert sent["description"].endswith("Give one of: repo and key; repo and url.")
