"""What `init` writes, with its network list, passes `doctor --run` for each real toolchain."""

import re

import pytest

from support import indexes, need, toolchains
from support.newcomer import OFFLINE
from treadle import Config
from treadle_plugins.setup.checkup import examine
from treadle_plugins.setup.starter import write_starter


@pytest.fixture
def servers(person, monkeypatch):
    need("bwrap")
    for name in OFFLINE:
        monkeypatch.delenv(name)
        del person.env[name]
    person.env |= toolchains.QUIET
    with indexes.file_server("127.0.0.3") as index, indexes.file_server("127.0.0.1") as downloads:
        yield index, downloads


async def init_with_all_it_offers(person, monkeypatch):
    for name, value in person.env.items():
        monkeypatch.setenv(name, value)
    person.commit()
    await write_starter(person.project)
    file = person.project / "treadle.toml"
    file.write_text(re.sub(r"(?m)^# (?=\[plugins\.slot-guard|network =|setup_env =)", "", file.read_text()))
    return Config.read(person.project).plugins


async def slot_findings(person):
    return [(one.status, one.text) for one in await examine(person.project, run=True) if one.topic == "slot"]


@pytest.mark.parametrize("project", toolchains.PROJECTS, ids=lambda project: project.__name__)
async def test_a_project_installs_and_passes_in_a_slot_that_reaches_only_the_proposed_hosts(
    person, servers, monkeypatch, project
):
    needed = project(person, *servers)
    plugins = await init_with_all_it_offers(person, monkeypatch)

    findings = await slot_findings(person)

    assert [status for status, _ in findings] == ["ok"], findings[-1][1]
    assert (person.project / ".treadle/cache/xdg" / indexes.SIGN).exists()
    assert plugins["slot-guard"]["network"] == sorted(server.entry for server in needed)


@pytest.mark.parametrize("project", [toolchains.yarn, toolchains.yarn_classic], ids=["current", "classic"])
async def test_yarn_runs_the_gate_although_its_settings_name_a_secret_of_set_ups(
    person, servers, monkeypatch, project
):
    downloads, index = servers  # Here the index is at 127.0.0.1, for which Yarn also asks the proxy.
    needed = project(person, index, downloads)
    person.env["NPM_TOKEN"] = "dummy-registry-token"
    if project is toolchains.yarn:
        with (person.project / ".yarnrc.yml").open("a") as settings:
            settings.write('npmAuthToken: "${NPM_TOKEN}"\nnpmAlwaysAuth: true\n')
        index.login = "Bearer dummy-registry-token"
    else:
        person.write({".npmrc": f"//{needed[-1].entry}/:_authToken=${{NPM_TOKEN}}\nalways-auth=true\n"})
    await init_with_all_it_offers(person, monkeypatch)

    findings = await slot_findings(person)

    assert [status for status, _ in findings] == ["ok"], findings[-1][1]
