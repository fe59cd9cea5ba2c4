import json
import re
import stat

import pytest

from support.browser import chromium
from support.logs import command, line, write_log
from treadle import Usage
from treadle._cli.report import page as report_page
from treadle.testing import Call, Say
from treadle_plugins import Gate, SlotGuard

HOSTILE = (
    "</script><!--<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">$style"
)
DAY = 86_400


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("chromium")) as page:
        yield page


def report(log):
    assert command("report", log).code == 0
    return (log if log.is_dir() else log.parent) / "report.html"


def data(log):
    return json.loads(re.search(r'application/json">(.*?)</script>', report(log).read_text())[1])


def cards(log):
    return {title: (figure, {p[0]: p[1] for p in parts}) for title, figure, parts in data(log)["cards"]}


def spans(log):
    """By lane: start, end, kind and tone."""
    return {lane["name"]: [tuple(span[:4]) for span in lane["spans"]] for lane in data(log)["lanes"]}


def call(start, end, agent="a1", command="ls", **result):
    ids = {"agentId": agent, "callId": f"c{start}", "tool": "Bash"}
    result = {"isError": False, "deny": None, "text": "", "ms": 1} | result
    return line(start, "tool.call", **ids, input={"command": command}) + line(
        end, "tool.result", **ids, **result
    )


def complete(at, agent="a1", outcome="done", **usage):
    return line(
        at, "turn.complete", agentId=agent, outcome=outcome, reason="", answer="", usage=vars(Usage(**usage))
    )


def click_lane(page, place, fraction):
    canvas, lane = page.box("canvas"), page.box(f".lane:nth-child({place})")
    page.click(canvas["x"] + canvas["width"] * fraction, lane["y"] + 17)


async def test_the_totals_are_those_of_the_run(treadle):
    def script(prompt):
        yield Usage(input_tokens=1000, output_tokens=20, cost=0.25)
        yield Call("Write", file_path="../escape", content="")
        yield Usage(cache_read_tokens=300, cache_write_tokens=4, cost=0.5)
        yield Call("Bash", command="false")
        yield Say("Done.")
        if prompt == "Mend.":
            yield Call("Write", file_path="ok", content="")

    await treadle.start(SlotGuard(sandbox="none"), Gate(commands=["test -e ok"], max_blocks=1))
    for prompt in ("Give up.", "Mend."):
        await treadle.run(script, prompt=prompt, slot=treadle.cwd)
    totals = cards(treadle.run_dir)
    assert totals["Turns"] == ("2", {"done": "1", "gate_failed": "1"})
    assert totals["Tool calls"] == ("5", {"denied": "2", "failed": "2"})
    assert totals["Gate runs"] == ("4", {"fail": "3", "pass": "1"})
    assert totals["Tokens"] == (
        "2,648",
        {"input": "2,000", "output": "40", "cache read": "600", "cache write": "8"},
    )
    assert totals["Cost"] == ("$1.50", {})


def test_calls_gates_and_waits_lie_where_they_happened(tmp_path):
    log = write_log(
        tmp_path,
        line(0, "turn.start", agentId="a1", text=""),
        call(1, 3),
        call(4, 4, deny="No."),
        line(7, "gate-start", "gate", agentId="a1", cwd="/"),
        line(9, "gate-end", "gate", agentId="a1", result="pass", secs=2, waitSecs=2),
        complete(9),
        line(20, "turn.start", agentId="a1", text=""),
        complete(21, outcome="aborted"),
    )
    assert spans(log)["a1"] == [
        (0, 9000, "turn", "good"),
        (1000, 3000, "tool", "plain"),
        (4000, 4000, "tool", "bad"),
        (5000, 7000, "wait", "warn"),
        (7000, 9000, "gate", "good"),
        (9000, 20000, "wait", "plain"),
        (20000, 21000, "turn", "bad"),
    ]
    times = {"in turns": "10.0 s", "in tools": "2.0 s", "in gates": "2.0 s", "waiting": "13.0 s"}
    assert cards(log)["Time"] == ("21.0 s", times)
    assert cards(log)["Cost"] == ("unknown", {})


def test_a_killed_run_is_unfinished_and_keeps_its_spending_but_not_the_night_after(tmp_path):
    log = write_log(
        tmp_path,
        line(0, "engine.start"),
        line(0, "task-state", "factory", taskId="t", state="working"),
        line(0, "turn.start", agentId="a1", text=""),
        line(4, "gate-start", "gate", agentId=None),
        line(5, "turn.step", agentId="a1", usage=vars(Usage(input_tokens=7, cost=2))),
        '{"torn\n',
        line(DAY, "engine.start"),
        line(DAY + 1, "gate-start", "gate", agentId=None),
        line(DAY + 2, "gate-end", "gate", agentId=None, result="pass", secs=1, waitSecs=0),
        complete(DAY + 3, agent="a2", input_tokens=1),
        line(DAY + 3, "task-state", "factory", taskId="t", state="merged"),
    )
    totals = cards(log)
    assert totals["Tasks"] == ("1", {"merged": "1"})
    assert totals["Turns"] == ("2", {"done": "1", "unfinished": "1"})
    assert (totals["Time"][0], totals["Tokens"][0]) == ("8.0 s", "8")
    assert totals["Cost"] == ("$2.00", {"at least: some tokens have no price": ""})
    assert spans(log)["gate"] == [(4000, 4000, "gate", "warn"), (6000, 7000, "gate", "good")]
    assert data(log)["damaged"] == 1


def test_a_session_that_starts_beside_another_takes_no_time_from_it(tmp_path):
    began, ended = call(1, 601).splitlines(keepends=True)
    beside = (line(500, "engine.start"), line(501, "engine.end"))
    later = (line(DAY, "engine.start"), call(DAY, DAY + 2, "a2"))
    log = write_log(tmp_path, line(0, "engine.start"), began, *beside, ended, *later)
    assert cards(log)["Time"] == ("10 min 3 s", {"in tools": "10 min 2 s"})
    assert spans(log)["a2"] == [(601_000, 603_000, "tool", "plain")]


def test_what_kept_work_from_running_or_being_checked_stands_out(tmp_path):
    log = write_log(
        tmp_path,
        line(0, "agent.spawn", agentId="a1", deny="No slot."),
        line(0, "hold", "factory", reason="Sign in again.\u202e"),
        line(0, "command-hook", "command-hooks", agentId="a2", error="It timed out."),
    )
    assert spans(log) == {lane: [(0, 0, "mark", "bad")] for lane in ("factory", "a1", "a2")}
    assert "\u202e" not in json.dumps(data(log), ensure_ascii=False)


def test_the_report_is_private_and_never_replaces_its_log(tmp_path):
    log = write_log(tmp_path, line(0, "one"))
    (tmp_path / "link").symlink_to(log)
    refused = command("report", log, "-o", tmp_path / "link")
    assert (refused.code, "is the log itself" in refused.err) == (2, True)
    assert log.read_text() == line(0, "one")
    assert "a folder that exists" in command("report", log, "-o", tmp_path / "no" / "page.html").err
    assert stat.S_IMODE(report(log).stat().st_mode) == 0o600


@pytest.mark.parametrize(("limit", "lines"), [("LOG_LIMIT", 3), ("RECORD_LIMIT", 3), ("RECORD_LIMIT", 0)])
def test_an_empty_log_or_one_past_a_limit_is_refused(tmp_path, monkeypatch, limit, lines):
    monkeypatch.setattr(report_page, limit, 2)
    refused = command("report", write_log(tmp_path, *[line(0, "one")] * lines))
    assert (refused.code, ("past the report's limit" if lines else "is empty") in refused.err) == (2, True)
    assert not (tmp_path / "report.html").exists()


def test_a_click_shows_the_details_and_an_agents_text_stays_text(tmp_path, page):
    log = write_log(
        tmp_path,
        line(0, "agent.spawn", agentId=HOSTILE, labels={"task": HOSTILE}, deny=None),
        line(0, "turn.start", agentId=HOSTILE, text=HOSTILE),
        call(1, 4, HOSTILE, "first", big=2**70),
        call(6, 9, HOSTILE, HOSTILE, deny=HOSTILE),
        complete(10, HOSTILE, outcome=HOSTILE),
    )
    page.open(report(log))
    assert page.texts("#heading") == ["Worth a look: 2"]
    assert page.texts(".lane > *") == [HOSTILE] * 3
    click_lane(page, 1, 0.25)
    assert page.texts("#details h3") == ["Bash first", "tool.call", "tool.result"]
    assert str(2**70) in page.texts("#details dd")
    page.press("ArrowRight")
    assert f"command: {HOSTILE}" in page.texts("#details dd")
    page.click_on("#in")
    page.click_on("#in")
    click_lane(page, 1, 0.9)
    assert page.texts("#details h3")[0].startswith("denied: Bash")
    page.click_on("#back")
    page.click_on("#details button")
    assert page.texts("#details h3")[1:] == ["turn.start", "turn.complete"]
    assert page.evaluate("[document.title, document.scripts.length, document.images.length]") == [
        "Treadle report",
        2,
        0,
    ]
    assert [sent["request"]["url"] for sent in page.seen("Network.requestWillBeSent")] == [
        report(log).as_uri()
    ]
    assert not page.seen("Runtime.exceptionThrown") + page.seen("Log.entryAdded")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_it_is_legible_in_both_schemes(tmp_path, page, scheme):
    page.open(report(write_log(tmp_path, call(0, 10, deny="No."))), scheme)

    def color(name):
        value = page.evaluate(f"getComputedStyle(document.body).getPropertyValue('--{name}')")
        return list(bytes.fromhex(value.strip("# ")))

    def luminance(name):
        return sum(w * (c / 255) ** 2.2 for w, c in zip((0.2126, 0.7152, 0.0722), color(name), strict=True))

    assert (luminance("panel") > 0.5) == (scheme == "light")
    for name in ("text", "quiet", "tool", "good", "warn", "bad"):
        low, high = sorted([luminance(name), luminance("panel")])
        assert (high + 0.05) / (low + 0.05) > 4, name
    painted = "[...document.querySelector('canvas').getContext('2d').getImageData(400, 43, 1, 1).data]"
    assert page.evaluate(painted) == [*color("bad"), 255]


def test_a_hundred_thousand_records_open_and_the_last_can_be_reached(tmp_path, page):
    calls = (call(n, n + 1, f"a{n // 50}", f"step {n}") for n in range(50_000))
    page.open(report(write_log(tmp_path, *calls)))
    assert "1,000 agents · 100,000 records" in page.texts("#about")[0]
    page.evaluate(
        "document.querySelector('.lane:last-child').scrollIntoView(), new Promise(requestAnimationFrame)"
    )
    click_lane(page, 1000, 0.95)  # only an axis that follows the lanes in view has a call there
    assert page.texts("#details h3")[0].startswith("Bash step 499")
    page.click_on(".lane:last-child")
    click_lane(page, 1000, 0.975)
    assert page.texts("#details h3")[0] == "Bash step 49999"
