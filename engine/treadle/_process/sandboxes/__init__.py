"""The kinds of sandbox, a module each. Other code asks what a kind can do, and not what it is called."""

from dataclasses import fields

from treadle._events.sandbox import Sandbox
from treadle._process.sandboxes import bwrap, container, landlock, none
from treadle._process.sandboxes.protocol import SandboxAbilities, SandboxKind

KINDS: dict[str, SandboxKind] = {"none": none, "bwrap": bwrap, "landlock": landlock, "container": container}


def sandbox_abilities(sandbox: Sandbox | None) -> SandboxAbilities:
    """What a shell in this sandbox is held to."""
    return KINDS[sandbox.kind if sandbox else "none"].ABILITIES


def unenforceable(sandbox: Sandbox) -> str | None:
    """Why nothing may run in this sandbox, if it sets a field that its kind would ignore."""
    blank = type(sandbox)()
    for name in (field.name for field in fields(sandbox)):
        if name not in KINDS[sandbox.kind].FIELDS and getattr(sandbox, name) != getattr(blank, name):
            return f"a sandbox of the kind {sandbox.kind!r} cannot enforce `{name}`"
    return None
