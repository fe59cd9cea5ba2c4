"""The plugins that ship with Treadle, and the events that they declare."""

from importlib import import_module
from typing import TYPE_CHECKING

_HOMES = {
    "Added": "factory.events",
    "Approve": "approve",
    "Brakes": "brakes",
    "CannotTell": "factory.events",
    "Channel": "channel",
    "CommandHooks": "command_hooks",
    "Container": "container",
    "Factory": "factory.plugin",
    "FactoryHold": "factory.events",
    "FactoryIdle": "factory.events",
    "FactoryFail": "factory.events",
    "FactoryReady": "factory.events",
    "FactoryStart": "factory.pull_events",
    "FactorySync": "factory.pull_events",
    "Forge": "forge",
    "Gate": "gate",
    "GateResult": "gate",
    "GateRun": "gate",
    "McpServers": "mcp_servers",
    "Notify": "notify",
    "OperatorCommands": "factory.operator.commands",
    "Otel": "otel",
    "Protect": "protect",
    "ProtectList": "protect_list",
    "Published": "factory.pull_events",
    "PullCommands": "factory.operator.pulls",
    "PullTask": "factory.pull_events",
    "Redact": "redact",
    "Refused": "factory.tasks.drafts",
    "Route": "factory.pull_events",
    "Rules": "rules",
    "SecretList": "secret_list",
    "SetupResult": "slot_setup",
    "SlotGuard": "slot_guard",
    "SlotSetup": "slot_setup",
    "Synced": "factory.pull_events",
    "TaskAdd": "factory.events",
    "TaskChange": "factory.events",
    "TaskEnd": "factory.events",
    "TaskMerge": "factory.events",
    "TaskPublish": "factory.pull_events",
    "TaskPush": "factory.pull_events",
    "TaskStart": "factory.events",
    "TaskWait": "factory.events",
    "TaskWork": "factory.events",
    "Todo": "todo",
    "TrialGate": "factory.events",
    "TrialMerge": "factory.events",
    "TrialMerged": "factory.events",
    "Worked": "factory.events",
    "checkout_for": "factory.cli.task_branch",
    "operator_session": "factory.cli.session",
}

if TYPE_CHECKING:
    from treadle_plugins.approve import Approve as Approve
    from treadle_plugins.brakes import Brakes as Brakes
    from treadle_plugins.channel import Channel as Channel
    from treadle_plugins.command_hooks import CommandHooks as CommandHooks
    from treadle_plugins.container import Container as Container
    from treadle_plugins.factory.cli.session import operator_session as operator_session
    from treadle_plugins.factory.cli.task_branch import checkout_for as checkout_for
    from treadle_plugins.factory.events import Added as Added
    from treadle_plugins.factory.events import CannotTell as CannotTell
    from treadle_plugins.factory.events import FactoryFail as FactoryFail
    from treadle_plugins.factory.events import FactoryHold as FactoryHold
    from treadle_plugins.factory.events import FactoryIdle as FactoryIdle
    from treadle_plugins.factory.events import FactoryReady as FactoryReady
    from treadle_plugins.factory.events import TaskAdd as TaskAdd
    from treadle_plugins.factory.events import TaskChange as TaskChange
    from treadle_plugins.factory.events import TaskEnd as TaskEnd
    from treadle_plugins.factory.events import TaskMerge as TaskMerge
    from treadle_plugins.factory.events import TaskStart as TaskStart
    from treadle_plugins.factory.events import TaskWait as TaskWait
    from treadle_plugins.factory.events import TaskWork as TaskWork
    from treadle_plugins.factory.events import TrialGate as TrialGate
    from treadle_plugins.factory.events import TrialMerge as TrialMerge
    from treadle_plugins.factory.events import TrialMerged as TrialMerged
    from treadle_plugins.factory.events import Worked as Worked
    from treadle_plugins.factory.operator.commands import OperatorCommands as OperatorCommands
    from treadle_plugins.factory.operator.pulls import PullCommands as PullCommands
    from treadle_plugins.factory.plugin import Factory as Factory
    from treadle_plugins.factory.pull_events import FactoryStart as FactoryStart
    from treadle_plugins.factory.pull_events import FactorySync as FactorySync
    from treadle_plugins.factory.pull_events import Published as Published
    from treadle_plugins.factory.pull_events import PullTask as PullTask
    from treadle_plugins.factory.pull_events import Route as Route
    from treadle_plugins.factory.pull_events import Synced as Synced
    from treadle_plugins.factory.pull_events import TaskPublish as TaskPublish
    from treadle_plugins.factory.pull_events import TaskPush as TaskPush
    from treadle_plugins.factory.tasks.drafts import Refused as Refused
    from treadle_plugins.forge import Forge as Forge
    from treadle_plugins.gate import Gate as Gate
    from treadle_plugins.gate import GateResult as GateResult
    from treadle_plugins.gate import GateRun as GateRun
    from treadle_plugins.mcp_servers import McpServers as McpServers
    from treadle_plugins.notify import Notify as Notify
    from treadle_plugins.otel import Otel as Otel
    from treadle_plugins.protect import Protect as Protect
    from treadle_plugins.protect_list import ProtectList as ProtectList
    from treadle_plugins.redact import Redact as Redact
    from treadle_plugins.rules import Rules as Rules
    from treadle_plugins.secret_list import SecretList as SecretList
    from treadle_plugins.slot_guard import SlotGuard as SlotGuard
    from treadle_plugins.slot_setup import SetupResult as SetupResult
    from treadle_plugins.slot_setup import SlotSetup as SlotSetup
    from treadle_plugins.todo import Todo as Todo
else:
    # `import *` must work without the factory extra, which the commands need.
    __all__ = [name for name in _HOMES if not name.endswith("Commands")]

    # Loaded on first use, because `treadle --help` imports this package for its commands.
    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'treadle_plugins' has no attribute {name!r}")
        return getattr(import_module(f"treadle_plugins.{_HOMES[name]}"), name)
