"""Tools' schemas, in a shape that models' APIs take."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from treadle._tools.spec import ToolSpec

_COMBINERS = ("$ref", "allOf", "anyOf", "oneOf")
Schema = Mapping[str, Any]


def with_plain_top(spec: ToolSpec) -> ToolSpec:
    """Anthropic refuses a whole request if one tool's schema is a union at the top.

    The result takes all that the original takes, and the tool itself still judges its input.
    """
    if not any(word in spec.schema for word in _COMBINERS):
        return spec
    choices = [
        " and ".join(_merged(branch, spec.schema)["required"])
        for word in ("anyOf", "oneOf")
        for branch in spec.schema.get(word, ())
    ]
    hint = f"\n\nGive one of: {'; '.join(choices)}." if len(set(choices)) > 1 and all(choices) else ""
    # These two would now forbid what only the branches allowed, or allow it, so neither says anything true.
    dropped = (*_COMBINERS, "additionalProperties", "unevaluatedProperties")
    rest = {word: value for word, value in spec.schema.items() if word not in dropped}
    schema = {**rest, "type": "object", **_merged(spec.schema, spec.schema)}
    return replace(
        spec, description=spec.description + hint, schema=_with_references_kept(schema, spec.schema)
    )


def _with_references_kept(schema: Schema, original: Schema) -> Schema:
    """Some generators refer to a field by its place in a branch. Such a branch moves under `$defs`."""
    for word in ("allOf", "anyOf", "oneOf"):
        if (old := f'"$ref": "#/{word}/') in json.dumps(schema):
            schema = {**schema, "$defs": {**schema.get("$defs", {}), word: {word: original.get(word, [])}}}
            schema = json.loads(json.dumps(schema).replace(old, f'"$ref": "#/$defs/{word}/{word}/'))
    return schema


def _merged(schema: Schema | bool, root: Schema, followed: tuple[str, ...] = ()) -> dict[str, Any]:
    """The `properties` of every branch, and what is `required` whichever is chosen."""
    if not isinstance(schema, Mapping):
        return {"properties": {}, "required": []}
    parts = [_merged(part, root, followed) for part in schema.get("allOf", ())]
    if (reference := schema.get("$ref")) and reference not in followed:
        parts.append(_merged(_target(reference, root), root, (*followed, reference)))
    for word in ("anyOf", "oneOf"):
        if branches := [_merged(branch, root, followed) for branch in schema.get(word, ())]:
            common = [
                name for name in branches[0]["required"] if all(name in b["required"] for b in branches)
            ]
            parts.append({"properties": _properties(branches), "required": common})
    parts.insert(0, {"properties": schema.get("properties") or {}, "required": schema.get("required") or []})
    required = dict.fromkeys(name for part in parts for name in part["required"])
    return {"properties": _properties(parts), "required": [*required]}


def _properties(parts: list[dict[str, Any]]) -> dict[str, Any]:
    shapes: dict[str, list[Any]] = {}
    for part in parts:
        for name, shape in part["properties"].items():
            if shape not in shapes.setdefault(name, []):
                shapes[name].append(shape)
    return {name: each[0] if len(each) == 1 else {"anyOf": each} for name, each in shapes.items()}


def _target(reference: str, root: Schema) -> Any:
    found: Any = root
    for step in reference.split("/")[1:]:
        found = found.get(step) if isinstance(found, Mapping) else None
    return found
