import re
import subprocess
import sys

PLUGIN = """
from treadle import Api, Next, Stop, ToolCall, ToolCheck, ToolResult, Verdict, on, skip

class Plugin:
    @on("tool.call", tool="Bash", catch=skip)
    async def right(self, api: Api, e: ToolCall, next: Next[ToolCall, ToolResult]) -> ToolResult:
        return await next(e)

    @on("tool.call")  # wrong
    async def wrong_event(self, api: Api, e: ToolCheck, next: Next[ToolCheck, ToolResult]) -> ToolResult:
        return await next(e)

    @on("tool.check")  # wrong
    async def wrong_result(self, api: Api, e: ToolCheck, next: Next[ToolCheck, Verdict]) -> Stop:
        return Stop()

    @on("turn.*")
    async def any_turn(self, api: Api, e: object, next: Next[object, None]) -> None:
        await next(e)

@on(ToolCheck)
async def in_a_module(api: Api, e: ToolCheck, next: Next[ToolCheck, Verdict]) -> Verdict:
    print((await api.emit(e)).block)  # wrong
    return await next(e)
"""


def test_mypy_reports_a_wrong_event_or_result(tmp_path):
    (tmp_path / "plugin.py").write_text(PLUGIN)
    # Checking the agent SDKs as well would take a minute.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\nstrict = True\n[mypy-treadle.backends.*,treadle._tools.*,treadle._process.*,pydantic.*]\n"
        "follow_imports = skip\n"
    )
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "plugin.py"], cwd=tmp_path, capture_output=True, text=True
    )
    reported = {int(line) for line in re.findall(r"^plugin.py:(\d+): error", done.stdout, re.MULTILINE)}
    assert reported == {n for n, line in enumerate(PLUGIN.split("\n"), 1) if "# wrong" in line}, done.stdout
