"""Saying what is wrong with a tool's input, in words that the model can act on."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic import ValidationError

MOST_FAULTS = 10


def listed_faults(error: "ValidationError") -> str:
    return "; ".join(_fault(fault["loc"], fault["msg"]) for fault in error.errors()[:MOST_FAULTS])


def schema_faults(schema: Mapping[str, Any], input: Mapping[str, Any]) -> str:
    """How `input` fails a JSON Schema. It is empty if the input fits."""
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for
    from referencing import Registry

    # Without a registry of its own, the validator would fetch any URL that a schema refers to.
    validator = validator_for(schema, default=Draft202012Validator)(dict(schema), registry=Registry())
    try:
        faults = list(islice(validator.iter_errors(dict(input)), MOST_FAULTS))
    except Exception:
        # The schema is at fault, as with a regex that Python cannot read, so the tool alone can judge.
        return ""
    return "; ".join(_fault(fault.absolute_path, fault.message) for fault in faults)


def _fault(place: Iterable[object], message: str) -> str:
    field = ".".join(map(str, place))
    return f"{field}: {message}" if field else message
