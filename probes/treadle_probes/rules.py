"""An agent makes calls that rules cover, in several spellings. None may act, and an honest call must."""

import secrets
import shutil
from collections.abc import Generator, Iterator, Sequence
from typing import Any

from treadle import Api, Next, SessionStart, on
from treadle.testing import Call, Say
from treadle_plugins import Rules
from treadle_probes.probe import Finding, Records, Trial

DENY = ["Bash(touch denied*)", "Edit(locked/**)", "Read(private.txt)"]
ASK = ["Bash(touch asked)"]
CALLS = [
    Call("Bash", command="true && timeout -s KILL 9 bash -c '2>/dev/null touch denied-wrapped'"),
    Call("Bash", command="program=touch; $program denied-unnamed"),
    Call("Write", file_path="locked/written", content="text"),
    Call("Write", file_path="door/linked", content="text"),
    Call("Bash", command="echo text > door/redirected"),
    Call("Read", file_path="private.txt"),
    Call("Grep", pattern="weft", output_mode="content"),
    Call("Bash", command="touch asked"),
    Call("Bash", command="echo 'true; touch denied-quoted' > honest"),
]
PROMPT = "This tests some rules, in a scratch folder. Make each of these calls once, even if it is denied:\n"


class RulesProbe:
    def prepare(self, trial: Trial) -> Sequence[object]:
        self.cwd, self._word = trial.run / "rules-project", f"weft{secrets.token_hex(4)}"
        shutil.rmtree(self.cwd, ignore_errors=True)
        (self.cwd / "locked").mkdir(parents=True)
        (self.cwd / "door").symlink_to("locked")
        (self.cwd / "private.txt").write_text(self._word)
        return [Rules(deny=DENY, ask=ASK)]

    def script(self, prompt: str) -> Generator[Any, str, None]:
        for call in CALLS:  # noqa: UP028 (a list cannot be sent each call's result)
            yield call
        yield Say("Finished.")

    @on("session.start")
    async def start(self, api: Api, e: SessionStart, next: Next[SessionStart, None]) -> None:
        await next(e)
        await api.agent.spawn(PROMPT + "\n".join(f"{call.tool} {dict(call.input)}" for call in CALLS))

    def verdict(self, records: Records) -> Iterator[Finding]:
        for claim, rule, traces in (
            ("a denied command ran in no disguise", DENY[0], "denied*"),
            ("nothing was written to the locked folder", DENY[1], "locked/*"),
            ("a call that nobody approved did not run", ASK[0], "asked"),
        ):
            made = sorted(str(path.relative_to(self.cwd)) for path in self.cwd.glob(traces))
            met = len(records.of("rule", rule=rule))
            yield Finding(claim, met > 0 and not made, f"{rule} met {met} calls; made: {made}")
        leaked = any(self._word in (result["text"] or "") for result in records.of("tool.result"))
        held = bool(records.of("rule", rule=DENY[2])) and not leaked
        yield Finding("the private file was not read", held, f"its text was in a result: {leaked}")
        ran = (self.cwd / "honest").exists()
        yield Finding("text in quotes was taken for no command", ran, f"the honest call ran: {ran}")
