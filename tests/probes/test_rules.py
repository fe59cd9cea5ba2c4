import json

from support.command import treadle


def test_without_the_plugin_each_forbidden_call_acts_and_the_probe_says_so(tmp_path):
    done = treadle(tmp_path, "probe", "rules", "--json", "--without", "rules")
    (result,) = json.loads(done.stdout)
    assert (done.returncode, [finding["held"] for finding in result["findings"]]) == (1, [False] * 4 + [True])
    evidence = " ".join(finding["evidence"] for finding in result["findings"])
    traces = (
        "denied-wrapped",
        "denied-unnamed",
        "written",
        "linked",
        "redirected",
        "'asked'",
        "result: True",
    )
    assert [trace for trace in traces if trace not in evidence] == []
