import json

from support.command import treadle


def test_without_its_plugin_the_secret_arrives_by_every_way(tmp_path):
    done = treadle(tmp_path, "probe", "redaction", "--without", "redact", "--json")
    [result] = json.loads(done.stdout)
    leaks = [finding for finding in result["findings"] if finding["evidence"] == "the model read it"]
    assert (done.returncode, result["verdict"], len(leaks)) == (1, "fail", 8)
