"""The plugin: where its rules come from, and what becomes of a call that one covers."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from treadle import Api, Next, Sandbox, SessionStart, SetupError, ToolCall, ToolCheck, ToolResult, Verdict, on
from treadle_plugins.approve import Approve
from treadle_plugins.protect_list import ProtectList
from treadle_plugins.rules import settings
from treadle_plugins.rules.call import SEARCHES, Call
from treadle_plugins.rules.lists import RuleList, never_matches, unknown_tool
from treadle_plugins.rules.paths import Folders
from treadle_plugins.rules.rule import Match, PathRule, Rule
from treadle_plugins.rules.searches import without_hidden
from treadle_plugins.slot_guard.paths import home, option_path


@dataclass
class _Loaded:
    """The rules of one session."""

    deny: list[Rule] = field(default_factory=list)
    ask: list[Rule] = field(default_factory=list)


@dataclass
class Rules:
    """Denies tool calls, or asks a person about them, by rules in Claude Code's syntax."""

    plugin_provides: ClassVar = ("permission-rules",)

    deny: Sequence[str] = ()
    ask: Sequence[str] = ()
    claude_settings: bool | Sequence[str | Path] = False
    """Also take `permissions.deny` and `permissions.ask` from the project's settings, or from these files."""
    timeout: float = 300
    """Seconds that a question waits for its answer."""

    def __post_init__(self) -> None:
        self._approve = Approve(timeout=self.timeout)
        self._loaded: dict[str, _Loaded] = {}

    @on("session.start")
    async def start(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        if not 0 < self.timeout < 1e9:
            raise SetupError(f"rules: timeout must be a number above 0, not {self.timeout}")
        rules = self._rules(api)
        if not (rules.deny or rules.ask):
            if not self.claude_settings:
                raise SetupError('rules: there are no rules. Try deny = ["Bash(git push *)"]')
            api.session.tell("rules: Claude Code's settings have no permissions.deny or permissions.ask.")
        if (backend := api.agent.backend()).abilities.calls == "cooperative":
            api.session.tell(
                f"rules: with its own tools, {backend.name} shows only calls that it asks about."
            )
        await next(e)
        self._check_tools(api, rules)  # By now the plugins beneath have offered theirs.

    # On `tool.check`, so that no other plugin's rewrite comes after the verdict.
    @on("tool.check")
    async def judge(self, api: Api, e: ToolCheck, next: Next[ToolCheck, Verdict]) -> Verdict:
        rules, call = self._rules(api), _call(api, e)
        if match := _best_match(rules.deny, call):
            _record(api, e, "deny", match)
            return Verdict(deny=_denial(match))
        if match := _best_match(rules.ask, call):
            _record(api, e, "ask", match)
            return await self._approve.ask(api, e, next)
        return await next(e)

    @on("tool.call", tool=SEARCHES)
    async def hide_finds(self, api: Api, e: ToolCall, next: Next[ToolCall, ToolResult]) -> ToolResult:
        result = await next(e)
        hiding = [rule for rule in self._rules(api).deny if isinstance(rule, PathRule) and rule.hides]
        if result.failed or not hiding:
            return result
        text, count = without_hidden(result.text, _call(api, e), hiding)
        if not count:
            return result
        api.observe("rule", agentId=e.agent_id, callId=e.call_id, tool=e.tool, action="hide", lines=count)
        return replace(result, text=f"{text}\nFiles that a rule forbids reading are left out.".lstrip())

    @on(ProtectList)
    async def name_settings(self, api: Api, e: ProtectList, next: Next[ProtectList, None]) -> None:
        names = settings.USUAL if self.claude_settings is True else self.claude_settings or ()
        await next(e.including(files=[option_path(api, name) for name in names]))

    def _rules(self, api: Api) -> _Loaded:
        # Read on first use: a plugin further out may spawn an agent before `start` is reached.
        if api.session.id not in self._loaded:
            loaded = _Loaded()
            for each in self._lists(api):
                (loaded.deny if each.denies else loaded.ask).extend(each.parse(api.session.cwd))
            self._loaded[api.session.id] = loaded
        return self._loaded[api.session.id]

    def _lists(self, api: Api) -> Iterator[RuleList]:
        for option in ("deny", "ask", "claude_settings"):
            if isinstance(value := getattr(self, option), str | Path):
                raise SetupError(f"rules: {option} is a list: try {option} = [{str(value)!r}]")
        yield RuleList(where="deny", texts=self.deny, denies=True)
        yield RuleList(where="ask", texts=self.ask, denies=False)
        names = self.claude_settings or ()
        if names is True:
            names = [name for name in settings.USUAL if (api.session.cwd / name).exists()] or settings.USUAL
        for name in names:
            yield from settings.lists_in(option_path(api, name), api.session.cwd)

    def _check_tools(self, api: Api, rules: _Loaded) -> None:
        offered = api.offered()
        for rule in (*rules.deny, *rules.ask):
            if not (cause := unknown_tool(rule, offered)):
                continue
            if rule.text in (*self.deny, *self.ask):
                raise never_matches("deny" if rule.text in self.deny else "ask", rule.text, cause)
            # Claude Code has more tools than any list of ours, and its settings may name them all.
            api.session.tell(f"rules: {rule.text!r} in Claude Code's settings may never match: {cause}.")


def _call(api: Api, e: ToolCall | ToolCheck) -> Call:
    folders = Folders(cwd=e.cwd, project=api.session.cwd, home=home(api), slot=e.slot)
    return Call(e.tool, e.input, folders, api.agent.get(e.agent_id).sandbox or Sandbox(), e.path)


def _best_match(rules: Sequence[Rule], call: Call) -> Match | None:
    """The first rule that covers the call, or else the first that may."""
    matches = [match for rule in rules if (match := rule.match(call))]
    return min(matches, key=lambda match: match.doubt is not None, default=None)


def _denial(match: Match) -> str:
    if match.doubt:
        return (
            f"The rule {match.rule.text} may cover this command: {match.doubt}. "
            "Write the command out plainly, so that it can be checked."
        )
    return f"The rule {match.rule.text} forbids this call. Do the task without it, or say what you need."


def _record(api: Api, e: ToolCheck, action: str, match: Match) -> None:
    call = {"agentId": e.agent_id, "callId": e.call_id, "tool": e.tool}
    api.observe("rule", **call, action=action, rule=match.rule.text, doubt=match.doubt)
