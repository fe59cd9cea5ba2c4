import os
import re

import pytest

from support import need
from support.toolchains import put_on_path
from treadle import Config
from treadle_plugins.setup.indexes import proposed_network
from treadle_plugins.setup.manifests import Manifests
from treadle_plugins.setup.starter import write_starter

LOCKS = {
    "uv.lock": (
        'source = { registry = "https://me:dummy@index.test/simple" }\n'
        'wheels = [{ url = "https://files.test:8443/a.whl" }]\n',
        ["files.test:8443", "index.test"],
    ),
    "poetry.lock": ('[package.source]\nurl = "https://index.test/simple"\n', ["index.test"]),
    "requirements-dev.txt": (
        "# see https://docs.test\n--index-url=https://index.test/simple\na @ git+https://code.test/a\n",
        ["code.test", "index.test"],
    ),
    "package-lock.json": (
        '{"resolved": "https://index.test/a.tgz", "funding": {"url": "https://sponsor.test"}}',
        ["index.test"],
    ),
    "yarn.lock": (
        'a@1:\n  resolved "https://index.test/a.tgz#1"\n  resolved "https://*/a"\n',
        ["index.test"],
    ),
    "pnpm-lock.yaml": ("resolution: {tarball: https://index.test/a.tgz}\n", ["index.test"]),
    "Cargo.lock": (
        'source = "registry+https://name.test/index"\nsource = "sparse+https://index.test/"\n',
        ["index.test"],
    ),
}


async def proposed(person):
    need("bwrap")
    return await proposed_network(Manifests(person.project, ()))


@pytest.mark.parametrize("name", LOCKS)
async def test_a_lock_file_gives_the_hosts_of_its_downloads(person, name):
    text, hosts = LOCKS[name]
    person.write({name: text})
    assert [host for host in await proposed(person) if ".test" in host] == hosts


async def test_npm_is_asked_for_its_registry(person):
    need("npm")
    person.write(
        {"package.json": "{}", ".npmrc": "registry=https://npm.test/\n@corp:registry=https://corp.test/\n"}
    )
    assert await proposed(person) == ["corp.test", "npm.test"]


async def test_pip_is_asked_for_its_indexes(person, monkeypatch):
    settings = (
        "[global]\nindex-url = https://my-pip.test/simple\nextra-index-url = https://more.test/simple\n"
    )
    person.write({"requirements.txt": "", "pip.conf": settings})
    monkeypatch.setenv("PIP_CONFIG_FILE", str(person.project / "pip.conf"))
    assert await proposed(person) == ["more.test", "my-pip.test"]


@pytest.mark.parametrize("manifest", ["", "[tool.uv]", "[tool.poetry]"], ids=["pip", "uv", "poetry"])
async def test_pythons_usual_index_comes_with_the_host_of_its_files(person, monkeypatch, manifest):
    from pip._internal.models.index import PyPI

    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    person.write({"pyproject.toml": manifest, "setup.py": ""})
    assert await proposed(person) == sorted([PyPI.netloc, PyPI.file_storage_domain])


async def test_go_is_asked_for_its_proxies_its_checksums_and_its_private_hosts(person, monkeypatch):
    need("go")
    monkeypatch.setenv("GOPROXY", "https://one.test|https://two.test,direct")
    monkeypatch.setenv("GOSUMDB", "sums.test+key")
    monkeypatch.setenv("GOPRIVATE", "code.test/team/*,*.corp.test")
    person.write({"go.mod": ""})
    assert await proposed(person) == ["code.test", "one.test", "sums.test", "two.test"]


async def test_cargos_usual_registry_is_read_from_the_persons_cache(person):
    folder = person.home / ".cargo/registry/index/index.my-crates.test-1949cf8c6b5b557f"
    folder.mkdir(parents=True)
    (folder / "config.json").write_text('{"dl": "https://files.test/crates", "api": "https://api.test"}')
    person.write({"Cargo.toml": ""})
    assert await proposed(person) == ["files.test", "index.my-crates.test"]


async def test_a_projects_own_yarn_can_change_nothing_while_it_is_asked(person):
    put_on_path(person, "yarn")
    script = 'try { require("fs").writeFileSync("ran", "") } catch {}; console.log("https://own.test")'
    person.write(
        {"package.json": "{}", "yarn.lock": "", ".yarnrc.yml": "yarnPath: own.cjs", "own.cjs": script}
    )
    assert await proposed(person) == ["own.test"]
    assert not (person.project / "ran").exists()


async def test_what_init_proposes_loads_once_it_is_uncommented(person):
    need("bwrap")
    person.write({"uv.lock": LOCKS["uv.lock"][0]})
    await write_starter(person.project)
    file = person.project / "treadle.toml"
    file.write_text(re.sub(r"(?m)^# (?=\[plugins\.slot-guard|network =)", "", file.read_text()))
    assert {"files.test:8443", "index.test"} <= set(
        Config.read(person.project).plugins["slot-guard"]["network"]
    )
