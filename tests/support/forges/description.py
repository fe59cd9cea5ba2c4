"""GitHub's published OpenAPI description: it checks requests and replies, and fills in a reply's fields."""

import json
import os
import re
from contextlib import suppress
from functools import cache
from pathlib import Path

import pytest
from jsonschema import Draft4Validator

FILE = Path(__file__).parents[3] / ".agents" / "github-openapi.json"
_BLANKS = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


@cache
def _description():
    if not FILE.exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{FILE} is missing. Run: make forges")
    return json.loads(FILE.read_text(), object_hook=_with_null)


def _with_null(node):
    """JSON Schema has no `nullable`."""
    if node.get("nullable") is True:
        return {"anyOf": [{"type": "null"}, {**node, "nullable": False}]}
    return node


def _resolved(node):
    while "$ref" in node:
        names, node = node["$ref"].split("/")[1:], _description()
        for name in names:
            node = node[name]
    return node


def _errors(schema, value):
    validator = Draft4Validator({**schema, "components": _description()["components"]})
    return [f"{error.json_path}: {error.message[:300]}" for error in validator.iter_errors(value)]


def _filled(schema, given):
    """`given`, and a blank for each other field that is required."""
    schema = _resolved(schema)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        choices = [choice for choice in choices if given is None or choice != {"type": "null"}]
        for choice in choices:
            with suppress(AssertionError):
                if not _errors(schema, filled := _filled(choice, given)):
                    return filled
        raise AssertionError(f"GitHub has no shape for {given}")
    if schema.get("type") == "null":
        return None
    if isinstance(given, list):
        return [_filled(schema["items"], item) for item in given]
    if isinstance(given, dict) or (given is None and schema.get("type") == "object"):
        fields, given = schema.get("properties", {}), given or {}
        assert not fields or given.keys() <= fields.keys(), f"GitHub has no {given.keys() - fields.keys()}"
        names = {*schema.get("required", ()), *given}
        return {name: _filled(fields.get(name, {}), given.get(name)) for name in sorted(names)}
    if given is None:
        return schema["enum"][0] if "enum" in schema else _BLANKS.get(schema.get("type"))
    return given


class Operation:
    def __init__(self, method, template):
        self._spec = _description()["paths"][template][method.lower()]
        self.pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template))

    def check_request(self, query, body):
        parameters = {one["name"]: one for one in map(_resolved, self._spec.get("parameters", ()))}
        for name, text in query.items():
            assert name in parameters, f"GitHub has no parameter {name} there"
            schema = _resolved(parameters[name]["schema"])
            assert not (errors := _errors(schema, int(text) if schema["type"] == "integer" else text)), errors
        if body is not None:
            schema = self._spec["requestBody"]["content"]["application/json"]["schema"]
            assert not (errors := _errors(schema, body)), errors
            fields = _resolved(schema.get("anyOf", [schema])[-1])["properties"]
            assert body.keys() <= fields.keys(), f"GitHub takes no {body.keys() - fields.keys()} there"

    def reply(self, status, given):
        """The whole body, which is checked."""
        assert str(status) in self._spec["responses"], f"GitHub does not answer {status} there"
        content = _resolved(self._spec["responses"][str(status)]).get("content", {})
        if "application/json" not in content:
            return given
        return json.loads(_checked(self, status, json.dumps(given)))

    def schema_of(self, status):
        return _resolved(self._spec["responses"][str(status)])["content"]["application/json"]["schema"]


@cache
def _checked(operation, status, text):
    """Polls get the same reply again and again, and checking one is slow."""
    schema = operation.schema_of(status)
    body = _filled(schema, json.loads(text))
    assert not (errors := _errors(schema, body)), errors
    return json.dumps(body)


operation = cache(Operation)
