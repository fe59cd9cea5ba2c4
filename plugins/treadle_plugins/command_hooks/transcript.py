"""An agent's conversation as Claude Code keeps it, written from the engine's events for hooks to read."""

import json
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import anyio

from treadle import Api, ProcessError, Sandbox, ToolResult, Usage
from treadle_plugins.command_hooks.launching import Launcher, Workplace


def compact_json(value: object) -> str:
    """One line with no spaces and no escapes, as Claude Code writes it, because hooks search it with grep."""
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False) + "\n"


class Transcript:
    """Owns one agent's file, and what has happened but has no line in it yet."""

    def __init__(self, api: Api, path: Path, *, earlier: Path | None) -> None:
        self.path = path
        self.model = ""
        self.fields: Mapping[str, Any] = {}
        """What every line says about the session."""
        self._api = api
        self._last_id: str | None = None
        self._last_answer: str | None = None
        self._unread: list[str] = []
        self._unreported = Usage()
        self._copied = 0
        self._copying = anyio.Lock()
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            if earlier and earlier.is_file() and not path.stat().st_size:
                shutil.copyfile(earlier, path)
                for line in path.read_bytes().splitlines()[-1:]:
                    self._last_id = json.loads(line)["uuid"]
        except (OSError, ValueError) as error:
            self._tell_of(error)

    def add_prompt(self, text: str) -> None:
        self._unread.clear()  # A message that came too late for the last turn is part of this text.
        self._add_user(text)

    def queue_message(self, text: str) -> None:
        """A message gets its line once the model has answered it."""
        self._unread.append(text)

    def add_step(self, text: str, usage: Usage) -> None:
        self._add_unread()
        self._unreported += usage
        if text:
            self._add_assistant({"type": "text", "text": text}, "end_turn")
            self._last_answer = text

    def add_answer(self, text: str) -> None:
        """Some backends report no steps, so the answer may not have its line yet."""
        self.add_step("" if text == self._last_answer else text, Usage())

    def add_call(self, call_id: str, tool: str, input: Mapping[str, Any]) -> None:
        self._add_assistant({"type": "tool_use", "id": call_id, "name": tool, "input": input}, "tool_use")

    def add_result(self, call_id: str, result: ToolResult, response: object = None) -> None:
        block: dict[str, Any] = {"tool_use_id": call_id, "type": "tool_result", "content": result.message}
        if result.failed:
            block["is_error"], response = True, f"Error: {result.message}"
        self._add_user([block], toolUseResult=response)

    def add_block(self, reason: str) -> None:
        self._add_user(f"Stop hook feedback:\n{reason}", isMeta=True)

    def add_compaction(self, summary: str) -> None:
        self._add("system", subtype="compact_boundary", compactMetadata={"trigger": "auto"})
        if summary:
            self._add_user(summary, isCompactSummary=True)

    async def path_for_hooks(self, launcher: Launcher, place: Workplace) -> str:
        """A container that has no mount for the file is sent the lines that its copy lacks."""
        container = (sandbox := await launcher.sandbox_at(place)).container
        if container is None or container.mounted(self.path):
            return str(sandbox.inside(self.path))
        additions = Sandbox(writable=(self.path.parent,))
        inside = str(additions.over(sandbox).inside(self.path))
        async with self._copying:
            try:
                with self.path.open("rb") as file:
                    file.seek(self._copied)
                    news = file.read()
                if news or not self._copied:
                    argv = ["sh", "-c", 'cat >> "$0"' if self._copied else 'cat > "$0"', inside]
                    # If this copy is cut short, the next one starts afresh.
                    size, self._copied = self._copied + len(news), 0
                    done = await launcher.run(argv, place, stdin=news, additions=additions)
                    if done.exit_code:
                        raise ProcessError(f"it cannot be copied into the container: {done.stderr.strip()}")
                    self._copied = size
            except (OSError, ProcessError) as error:
                self._tell_of(error)
        return inside

    def _add_unread(self) -> None:
        while self._unread:
            self._add_user(self._unread.pop(0))

    def _add_user(self, content: object, **fields: object) -> None:
        self._add("user", message={"role": "user", "content": content}, **fields)

    def _add_assistant(self, block: Mapping[str, Any], stop_reason: str) -> None:
        usage, self._unreported = self._unreported, Usage()
        message = {
            "id": f"msg_{uuid.uuid4().hex}",
            "type": "message",
            "role": "assistant",
            "model": self.model,
            "content": [block],
            "stop_reason": stop_reason,
            "usage": {
                "input_tokens": usage.input_tokens,
                "cache_creation_input_tokens": usage.cache_write_tokens,
                "cache_read_input_tokens": usage.cache_read_tokens,
                "output_tokens": usage.output_tokens,
            },
        }
        self._add("assistant", message=message)

    def _add(self, kind: str, **fields: object) -> None:
        line_id = str(uuid.uuid4())
        now = self._api.clock.now().isoformat(timespec="milliseconds").replace("+00:00", "Z")
        line = {"parentUuid": self._last_id, "type": kind, **self._masked(fields), "uuid": line_id}
        self._last_id, self._last_answer = line_id, None
        try:
            with self.path.open("a", encoding="utf-8", errors="replace") as file:
                file.write(compact_json({**line, "timestamp": now, **self.fields}))
        except OSError as error:
            self._tell_of(error)

    def _masked(self, value: Any) -> Any:
        """The file stays on the disk, so it holds no secret that the log would not."""
        match value:
            case str():
                return self._api.masked(value)
            case Mapping():
                return {key: self._masked(item) for key, item in value.items()}
            case list() | tuple():
                return [self._masked(item) for item in value]
        return value

    def _tell_of(self, error: Exception) -> None:
        self._api.session.tell(f"command-hooks: the transcript {self.path} is incomplete: {error}")
