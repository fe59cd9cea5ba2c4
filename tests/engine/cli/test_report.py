import json
import stat
from datetime import UTC, datetime, timedelta

import pytest

from support.logs import command, line, write_log
from support.reports import call, cards, complete, data, report, troubles
from treadle import Usage
from treadle._cli import reporters
from treadle._cli.report import page as report_page
from treadle.reporting import parse_since
from treadle.testing import Call, Say
from treadle_plugins import Gate, SlotGuard

DAY = 86_400


def spans(log):
    """By lane: start, end, kind and tone."""
    return {lane["name"]: [tuple(span[:4]) for span in lane["spans"]] for lane in data(log)["lanes"]}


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


def gate(at, result, agent="a1"):
    ended = {"result": result, "secs": 0, "waitSecs": 0, "command": "make", "exitCode": 1, "output": ""}
    return line(at, "gate-start", "gate", agentId=agent, cwd="/") + line(
        at, "gate-end", "gate", agentId=agent, **ended
    )


def test_a_failed_gate_is_worth_a_look_until_a_later_one_passes(tmp_path):
    log = write_log(tmp_path, gate(0, "fail"), gate(1, "pass"), gate(2, "fail", "a2"))
    assert [(record["check"], record["agentId"]) for record in troubles(log)] == [("gate-end", "a2")]


def test_since_leaves_out_what_came_before(tmp_path):
    log = write_log(tmp_path, call(0, 1, "old"), call(DAY, DAY + 1, "new"))
    assert [lane["name"] for lane in data(log, "--since", "2026-01-02T02:00+02:00")["lanes"]] == ["new"]


@pytest.mark.parametrize(
    ("since", "said"),
    [("yesterday", "is not a time"), ("9" * 20 + "d", "is not a time"), ("2027-01-01", "no records since")],
)
def test_a_since_that_is_no_time_or_leaves_nothing_is_refused(tmp_path, since, said):
    refused = command("report", write_log(tmp_path, line(0, "one")), "--since", since)
    assert (refused.code, said in refused.err) == (2, True)


@pytest.mark.parametrize(("text", "seconds"), [("90m", 5400), (" 12 H", 43_200), ("1.5d", 129_600)])
def test_since_may_be_a_time_ago(text, seconds):
    before, found, after = datetime.now(UTC), parse_since(text), datetime.now(UTC)
    assert before <= found + timedelta(seconds=seconds) <= after


STRANGER = """
from treadle.reporting import Lead, Reporter, Summary

class Deploys(Reporter):
    def summarize(self, record):
        return Summary(f"to {record['where']}", "bad")

    def is_settled(self, record):
        return record.get("where") == "staging"

    def lead(self, log, since):
        return Lead(title="Deploys", counts={"failed": (2, "bad")})
"""


@pytest.fixture
def installed(tmp_path, monkeypatch):
    """A stranger's package, with one reporter that works and one that does not load."""
    (tmp_path / "deploys-1.dist-info").mkdir()
    points = "[treadle.reporters]\ndeploys = deploy_words:Deploys\nbroken = deploy_words:Absent\n"
    (tmp_path / "deploys-1.dist-info/entry_points.txt").write_text(points)
    (tmp_path / "deploy_words.py").write_text(STRANGER)
    monkeypatch.syspath_prepend(tmp_path)
    reporters._installed.cache_clear()
    yield write_log(tmp_path, *(line(0, "deploy", "deploys", where=where) for where in ("staging", "live")))
    reporters._installed.cache_clear()
    reporters.reporter_of.cache_clear()


def test_a_plugin_words_its_own_records(installed):
    assert "to staging" in command("log", installed).out


def test_a_plugin_says_what_is_settled(installed):
    assert [record["where"] for record in troubles(installed)] == ["live"]


def test_a_reporter_that_is_broken_is_named_and_costs_no_other(installed):
    assert "the reporter of broken failed" in command("report", installed).err
    assert cards(installed)["Deploys"] == ("2", {"failed": "2"})
