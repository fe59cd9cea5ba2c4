"""Reading hooks from settings files and plugins, and saying what in them cannot be honoured."""

import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Self

from treadle import SetupError
from treadle_plugins.command_hooks.matching import Rule, compile_matcher, names_in
from treadle_plugins.command_hooks.plugin_folder import PluginFolder
from treadle_plugins.command_hooks.schema import EVENTS, TOOL_EVENTS, File, Handler, read_shape

MAX_HOOKS = 200
_WITHOUT_MATCHER = ("UserPromptSubmit", "Stop")
# These are events of Claude Code's, and only look like misspellings of those above.
_LOOKALIKES = ("PostToolBatch", "StopFailure", "SubagentStart", "UserPromptExpansion", "Setup")
_TIMEOUTS = {"UserPromptSubmit": 30, "SessionEnd": 1.5}
_TOOLS = ("Bash", "Read", "Write", "Edit", "Glob", "Grep")


@dataclass(frozen=True, kw_only=True)
class Hook:
    event: str
    matcher: re.Pattern[str]
    rule: Rule | None
    command: str
    args: tuple[str, ...] | None
    """With these, even none, `command` is a program and no shell runs."""
    timeout: float
    failure_blocks: bool
    decides: bool
    plugin: PluginFolder | None = None

    @property
    def command_line(self) -> str:
        return " ".join([self.command, *(self.args or ())])

    def __str__(self) -> str:
        owner = f" of {self.plugin.name}" if self.plugin else ""
        return f"the {self.event} hook `{self.command_line:.200}`{owner}"


@dataclass
class Settings:
    hooks: list[Hook] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    with_permissions: list[tuple[Path, str]] = field(default_factory=list)
    """Each file that has rules, with their kind: `deny` or `ask`."""

    @classmethod
    def read(cls, paths: Sequence[Path], plugin_folders: Sequence[Path] = ()) -> Self:
        """The hooks of all files and plugins. Where files differ, a later one wins. Raises `SetupError`."""
        self, disabled = cls(), False
        files = {path: read_shape(File, path) for path in paths}
        for path, file in files.items():
            self._add_file(path, file, None)
            self._add_settings(path, file)
            disabled = disabled if file.disable_all_hooks is None else file.disable_all_hooks
        if disabled:
            return cls(notes=["disableAllHooks is set, so no hook runs."])
        if not plugin_folders and not any(file.hooks for file in files.values()):
            raise SetupError(f'{" and ".join(map(str, paths))}: there is nothing under "hooks"')
        plugins: dict[str, PluginFolder] = {}
        for plugin in dict.fromkeys(map(PluginFolder.read, plugin_folders)):
            if (other := plugins.setdefault(plugin.key, plugin)) != plugin:
                raise SetupError(f"{other.root} and {plugin.root} are both called {plugin.key}: keep one")
            self._add_plugin(plugin)
        return self

    def _add_plugin(self, plugin: PluginFolder) -> None:
        files = plugin.hook_files()
        for path, file in files:
            self._add_file(path, file, plugin)
        if not any(file.hooks for _, file in files):
            raise plugin.without_hooks()
        self.notes += (f"{plugin.name}: {note}" for note in plugin.notes())

    def _add_settings(self, path: Path, file: File) -> None:
        """Take what only a settings file can say, and no plugin."""
        self.env |= {name: v if isinstance(v, str) else json.dumps(v) for name, v in file.env.items()}
        if isinstance(permissions := (file.model_extra or {}).get("permissions"), dict):
            self.with_permissions += ((path, kind) for kind in ("deny", "ask") if permissions.get(kind))

    def _add_file(self, path: Path, file: File, plugin: PluginFolder | None) -> None:
        known = len(self.notes)
        try:
            self._add_hooks(file, plugin)
        except ValueError as error:
            raise SetupError(f"{path}: {error}") from None
        self.notes[known:] = [f"{plugin.name if plugin else path.name}: {n}" for n in self.notes[known:]]

    def _add_hooks(self, file: File, plugin: PluginFolder | None) -> None:
        for key in file.model_extra or {}:
            if key in EVENTS:
                raise ValueError(f'{key} belongs inside "hooks"')
            _refuse_misspelling("key", key, ["hooks"])
        if (count := sum(len(group.hooks) for each in file.hooks.values() for group in each)) > MAX_HOOKS:
            raise ValueError(f"it has {count} hooks, and the limit is {MAX_HOOKS}")
        for event, groups in file.hooks.items():
            if event not in EVENTS:
                if event not in _LOOKALIKES:
                    _refuse_misspelling("event", event, EVENTS)
                self.notes += [f"{event} hooks do not run: Treadle has no such event."] if groups else []
                continue
            for group in groups:
                self._note_ignored(event, group.model_extra, ["matcher"])
                matcher = self._matcher(event, group.matcher or "")
                hooks = filter(None, (self._hook(event, matcher, each) for each in group.hooks))
                self.hooks += (self._owned(hook, plugin) for hook in hooks)

    def _matcher(self, event: str, text: str) -> re.Pattern[str]:
        if event in TOOL_EVENTS:
            if not text.isascii():
                raise ValueError(f"the {event} matcher {text!a:.80} has a character that no tool's name has")
            slips = filter(None, map(_slip_in, names_in(text)))
            self.notes += (f"the {event} matcher {slip}" for slip in slips)
            if (rule := Rule.parse(text)) and rule.tool in _TOOLS and rule.pattern != "*":
                self.notes.append(
                    f'the {event} matcher {text!r} sees only the tool\'s name: move it to "if".'
                )
        try:
            return compile_matcher("" if event in _WITHOUT_MATCHER else text)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"the {event} matcher {text!r:.80} is no regular expression: {error}") from None

    def _hook(self, event: str, matcher: re.Pattern[str], handler: Handler) -> Hook | None:
        if handler.type != "command":
            _refuse_misspelling("type", handler.type, ["command"])
            self.notes.append(f"a {event} hook of type {handler.type!r} does not run: only commands do.")
            return None
        if not handler.command.strip():
            raise ValueError(f"a {event} hook has no command")
        self._note_ignored(event, handler.model_extra, ["args", "timeout", "onFailure", "async", "if"])
        rule = Rule.parse(handler.condition) if handler.condition else None
        if handler.condition and rule is None:
            raise ValueError(f'"if" is a rule such as "Bash(git *)", not {handler.condition!r:.80}')
        decides = not (handler.background or handler.async_rewake)
        hook = Hook(
            event=event,
            matcher=matcher,
            rule=rule,
            command=handler.command,
            args=None if handler.args is None else tuple(handler.args),
            timeout=handler.timeout or _TIMEOUTS.get(event, 600),
            failure_blocks=handler.on_failure == "block" and decides and not event.endswith("Stop"),
            decides=decides,
        )
        if handler.shell != "bash" and hook.args is None:
            self.notes.append(f"{hook} does not run: its shell is {handler.shell}.")
            return None
        if rule and event not in TOOL_EVENTS:
            self.notes.append(f'{hook} does not run: "if" is for tool events only.')
            return None
        if rule and (slip := _slip_in(rule.tool)):
            self.notes.append(f'{hook} may never run: in its "if", {slip}')
        elif rule and not rule.understood:
            self.notes.append(f'{hook} runs for every {rule.tool} call: "if" reads commands and paths only.')
        if "\xa0" in hook.command:
            self.notes.append(f"{hook} has a no-break space, which does not separate words.")
        if not decides:
            self.notes.append(f"{hook} is async, but is waited for, so that a gate sees a still tree.")
        if "${user_config." in hook.command_line:
            self.notes.append(f"{hook} does not run: a plugin's options are not read from Claude Code.")
            return None
        return hook

    def _owned(self, hook: Hook, plugin: PluginFolder | None) -> Hook:
        unset = "CLAUDE_ENV_FILE" if plugin else r"CLAUDE_(?:ENV_FILE|PLUGIN_\w+)"
        self.notes += (
            f"{hook} uses {name}, which is not set."
            + (" Name the plugin's folder in `plugins`." if "PLUGIN" in name else "")
            for name in dict.fromkeys(re.findall(unset, hook.command_line))
        )
        return replace(hook, plugin=plugin)

    def _note_ignored(self, event: str, keys: Iterable[str] | None, valid: Sequence[str]) -> None:
        for key in keys or ():
            _refuse_misspelling(f"key in a {event} hook,", key, valid)
            if not re.match("description|[_/#$]|comment", key):
                self.notes.append(f"{key!r} in a {event} hook is ignored.")


def _slip_in(tool: str) -> str | None:
    """It is no error, as a plugin may offer a tool of that name."""
    near = get_close_matches(tool.capitalize(), _TOOLS, n=1, cutoff=0.75)
    if tool in _TOOLS or not near or "*" in tool:
        return None
    return f"{tool!r} is not {near[0]!r}" + (": case counts." if tool.capitalize() == near[0] else ".")


def _refuse_misspelling(what: str, name: str, valid: Sequence[str]) -> None:
    """A slip would switch a guard off, while a name that is merely new must not stop the start."""
    spellings = {word.lower(): word for word in valid}
    if near := get_close_matches(name.lower(), spellings, n=1, cutoff=0.8):
        raise ValueError(f"unknown {what} {name!r}. Did you mean {spellings[near[0]]!r}?")
