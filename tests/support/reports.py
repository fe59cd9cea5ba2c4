"""Making a report, reading what it holds, and records to make one from."""

import json
import re

from support.logs import command, line
from treadle import Usage


def report(log, *options):
    assert command("report", log, *options).code == 0
    return (log if log.is_dir() else log.parent) / "report.html"


def data(log, *options):
    return json.loads(re.search(r'application/json">(.*?)</script>', report(log, *options).read_text())[1])


def cards(log):
    return {title: (figure, {p[0]: p[1] for p in parts}) for title, figure, parts in data(log)["cards"]}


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


def troubles(log):
    found = data(log)
    return [found["records"][place] for place in sorted(found["troubles"])]
