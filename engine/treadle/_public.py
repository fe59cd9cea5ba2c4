"""Every name that `treadle` exports."""

from treadle._agents.archive import StoredAgent
from treadle._clock import Clock
from treadle._engine.api import Api, Delivery
from treadle._engine.backends import load_backend
from treadle._engine.config import Config
from treadle._engine.engine import Engine
from treadle._engine.lineup import Need
from treadle._engine.loading import load_plugin
from treadle._engine.subscriptions import Subscription
from treadle._engine.timers import Timer
from treadle._errors import (
    HookError,
    ProcessError,
    SetupError,
    SpawnDenied,
    SpawnError,
    TreadleError,
    UnknownAgent,
    require_extra,
)
from treadle._events.agent import Agent
from treadle._events.declare import Event, event
from treadle._events.events import (
    AgentCompact,
    AgentSpawn,
    AgentStop,
    Model,
    ModelRead,
    ModelReply,
    ModelRequest,
    NetworkConnect,
    ProcessRun,
    Script,
    SessionEnd,
    SessionSend,
    SessionStart,
    ToolCall,
    ToolCheck,
    TurnComplete,
    TurnError,
    TurnStart,
    TurnStep,
    UserAsk,
)
from treadle._events.results import Answer, Completed, Reminder, Sent, Shown, Stop, ToolResult, Verdict
from treadle._events.sandbox import ContainerSpec, Sandbox
from treadle._events.usage import Usage
from treadle._hooks.chain import HookFailure, Next, skip
from treadle._hooks.on import on
from treadle._hooks.plugin import plugin_name
from treadle._process.availability import sandbox_problem
from treadle._process.child import Child
from treadle._process.sandboxes import sandbox_abilities
from treadle._process.sandboxes.protocol import SandboxAbilities
from treadle._temp import TempFolder
from treadle._text import printable, read_text
from treadle._tools.offered import Tool, tool
from treadle.backends import Acp, Builtin, Claude, Codex, Gemini, Opencode

__all__ = [
    "Acp",
    "Agent",
    "AgentCompact",
    "AgentSpawn",
    "AgentStop",
    "Answer",
    "Api",
    "Builtin",
    "Child",
    "Claude",
    "Clock",
    "Codex",
    "Completed",
    "Config",
    "ContainerSpec",
    "Delivery",
    "Engine",
    "Event",
    "Gemini",
    "HookError",
    "HookFailure",
    "Model",
    "ModelRead",
    "ModelReply",
    "ModelRequest",
    "Need",
    "NetworkConnect",
    "Next",
    "Opencode",
    "ProcessError",
    "ProcessRun",
    "Reminder",
    "Sandbox",
    "SandboxAbilities",
    "Script",
    "Sent",
    "SessionEnd",
    "SessionSend",
    "SessionStart",
    "SetupError",
    "Shown",
    "SpawnDenied",
    "SpawnError",
    "Stop",
    "StoredAgent",
    "Subscription",
    "TempFolder",
    "Timer",
    "Tool",
    "ToolCall",
    "ToolCheck",
    "ToolResult",
    "TreadleError",
    "TurnComplete",
    "TurnError",
    "TurnStart",
    "TurnStep",
    "UnknownAgent",
    "Usage",
    "UserAsk",
    "Verdict",
    "event",
    "load_backend",
    "load_plugin",
    "on",
    "plugin_name",
    "printable",
    "read_text",
    "require_extra",
    "sandbox_abilities",
    "sandbox_problem",
    "skip",
    "tool",
]
