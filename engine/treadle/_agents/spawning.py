"""From the keywords of `spawn` to an event, and from the event that the hooks allowed to an agent."""

from collections.abc import Mapping
from dataclasses import fields, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from treadle._agents import archive
from treadle._agents.context import SessionContext
from treadle._errors import SetupError, SpawnError, unknown
from treadle._events.agent import Agent
from treadle._events.events import AgentSpawn, Model
from treadle._events.sandbox import Sandbox
from treadle._network import upstream
from treadle._process.sandboxes import unenforceable
from treadle.backends.scripted.script import is_script, resolve_model

_SHARED_FIELDS = {f.name for f in fields(Agent)} & {f.name for f in fields(AgentSpawn)}


def request(
    context: SessionContext, agent_id: str, prompt: str, options: dict[str, Any], parent: Agent | None
) -> AgentSpawn:
    """What the caller left out comes from the earlier agent, the type, the parent or the session."""
    options = {name: value for name, value in options.items() if value is not None}
    for name in {"cwd", "slot"} & options.keys():
        options[name] = context.cwd / options[name]
    if isinstance(options.get("allowed_tools"), str):
        raise SpawnError("allowed_tools is a list of names, not one text")
    if "resume_from" in options:
        earlier = archive.load(context.state_dir, options["resume_from"])
        if options.get("backend", earlier["backend"]) != earlier["backend"]:
            raise SpawnError(f"a conversation on {earlier['backend']} cannot go on with {options['backend']}")
        if "slot" in options:
            del earlier["cwd"]
        options = earlier | options
    options.setdefault("backend", parent.backend if parent else context.backend)
    e = AgentSpawn(agent_id=agent_id, prompt=prompt, **options)
    if e.type is not None:
        e = _typed(context, e)
    if parent is not None:
        e = _inherited(e, parent)
    # A model's name means something to one backend only, while a script runs on all.
    if e.model is None and (e.backend == context.backend or callable(context.model)):
        e = replace(e, model=context.model)
    tools = None if e.allowed_tools is None else tuple(e.allowed_tools)
    script = e.model if is_script(e.model) else None
    return replace(e, cwd=e.cwd or e.slot or context.cwd, allowed_tools=tools, script=script)


def _played_by(e: AgentSpawn) -> Model | None:
    """A hook may put one script in the place of another, but it cannot make a scripted agent cost money."""
    return e.model if is_script(e.model) else e.script or e.model


def _chosen_model(context: SessionContext, e: AgentSpawn) -> str | None:
    """The name of the model for which a script stands in, if the spawn, a hook or the type gave one."""
    if not is_script(_played_by(e)):
        return None
    if isinstance(e.model, str) and not is_script(e.model):
        return e.model
    return context.types[e.type].model if e.type and e.type in context.types else None


def _typed(context: SessionContext, e: AgentSpawn) -> AgentSpawn:
    if e.type is None or e.type not in context.types:
        raise SpawnError(unknown("agent type", str(e.type), context.types))
    kind, tools = context.types[e.type], e.allowed_tools
    if tools is None and kind.tools is not None:
        tools = (
            *kind.tools,
            *(name for name, tool in context.tools.items() if e.type in (tool.types or ())),
        )
    return replace(
        e,
        description=e.description or kind.description,
        allowed_tools=tools,
        max_turns=kind.max_turns if e.max_turns is None else e.max_turns,
        # A scripted session bills nothing, whichever model the type names.
        model=e.model or (None if callable(context.model) else kind.model),
    )


def _inherited(e: AgentSpawn, parent: Agent) -> AgentSpawn:
    tools = e.allowed_tools
    if (limit := parent.allowed_tools) is not None:
        tools = limit if tools is None else tuple(t for t in tools if any(fnmatchcase(t, p) for p in limit))
    return replace(
        e,
        cwd=e.cwd or e.slot or parent.cwd,
        slot=e.slot or parent.slot,
        sandbox=parent.sandbox,
        read_only=e.read_only or parent.read_only,
        allowed_tools=tools,
        model=e.model or (parent.model if e.backend == parent.backend else None),
        env={**parent.env, **e.env},
        labels={**parent.labels, **e.labels},
    )


def widening(e: AgentSpawn, parent: Agent) -> str | None:
    """Why this child would be freer than its parent, if it would."""
    if parent.slot and not (e.slot and e.slot.resolve().is_relative_to(parent.slot.resolve())):
        return f"A child cannot leave its parent's slot, {parent.slot}."
    if parent.sandbox and not (e.sandbox or Sandbox()).within(parent.sandbox):
        return "A child cannot widen its parent's sandbox."
    if parent.read_only and not e.read_only:
        return "The child of a read-only agent is read-only too."
    return None


def require_enforceable(sandbox: Sandbox | None, env: Mapping[str, str]) -> None:
    """Raise `SetupError` now, and not at the first command, when an agent has already been paid for."""
    if sandbox and (why := unenforceable(sandbox)):
        raise SetupError(why)
    if sandbox and sandbox.network:
        for scheme in ("http", "https"):
            upstream.configured(env, scheme)


def create(context: SessionContext, e: AgentSpawn, origin: str) -> Agent:
    cwd = Path(context.cwd, e.cwd or "")
    if e.backend not in context.backends:
        raise SpawnError(unknown("backend", e.backend, context.backends))
    if e.type is not None and e.type not in context.types:
        raise SpawnError(unknown("agent type", e.type, context.types))
    if e.max_turns is not None and e.max_turns < 1:
        raise SpawnError(f"max_turns must be at least 1, not {e.max_turns}")
    if not cwd.is_dir():
        raise SpawnError(f"the working folder {cwd} does not exist")
    try:
        model = resolve_model(_played_by(e), context.cwd)
        require_enforceable(e.sandbox, context.env.all())
        context.backends[e.backend].check(model, context.env.all() | dict(e.env), e.sandbox)
        given = {name: getattr(e, name) for name in _SHARED_FIELDS}
        given.update(cwd=cwd, model=model, chosen_model=_chosen_model(context, e))
        agent = Agent(id=e.agent_id, origin=origin, temp_dir=context.temp_dir / e.agent_id, **given)
        archive.save(context.state_dir, agent)
        agent.temp_dir.mkdir(mode=0o700, parents=True)
    except (SetupError, OSError) as error:
        raise SpawnError(str(error)) from error
    return agent


def resumption(agent: Agent, text: str) -> AgentSpawn:
    given = {name: getattr(agent, name) for name in _SHARED_FIELDS - {"prompt"}}
    return AgentSpawn(agent_id=agent.id, prompt=text, resume=True, **given)


def record(context: SessionContext, e: AgentSpawn, origin: str, deny: str | None) -> None:
    context.log.engine(
        "agent.spawn",
        agentId=e.agent_id,
        origin=origin,
        resume=e.resume,
        backend=e.backend,
        model=model_name(_played_by(e)),
        cwd=e.cwd,
        slot=e.slot,
        sandbox=e.sandbox.kind if e.sandbox else None,
        deny=deny,
        **({} if e.sandbox is None or e.sandbox.network is None else {"network": e.sandbox.network}),
        **_present(
            sandboxNote=e.sandbox and e.sandbox.note,
            chosenModel=_chosen_model(context, e),
            type=e.type,
            description=e.description,
            parentId=e.parent_id,
            resumeFrom=e.resume_from,
            labels=e.labels,
        ),
    )


def model_name(model: Model | None) -> str | None:
    """As records give it. None stands for the backend's default."""
    if model is None or isinstance(model, str):
        return model
    return f"script:{getattr(model, '__name__', type(model).__name__)}"


def _present(**values: object) -> dict[str, object]:
    return {name: value for name, value in values.items() if value}
