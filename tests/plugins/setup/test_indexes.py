import json
import re

import pytest

from support import need
from treadle import Config
from treadle_plugins.setup.indexes import network_section
from treadle_plugins.setup.machine import bare_api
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
    async with bare_api(person.project) as api:
        return json.loads((await network_section(api))[-1].removeprefix("# network = "))


@pytest.mark.parametrize("name", LOCKS)
async def test_a_lock_file_gives_the_hosts_of_its_downloads(person, name):
    text, hosts = LOCKS[name]
    person.write({name: text})
    assert await proposed(person) == hosts


async def test_npm_is_asked_for_its_registry(person):
    need("npm")
    person.write({"package.json": "{}", ".npmrc": "registry=https://npm.test/\n"})
    assert await proposed(person) == ["npm.test"]


async def test_pip_is_asked_for_its_indexes(person, monkeypatch):
    settings = (
        "[global]\nindex-url = https://my-pip.test/simple\nextra-index-url = https://more.test/simple\n"
    )
    person.write({"requirements.txt": "", "pip.conf": settings})
    monkeypatch.setenv("PIP_CONFIG_FILE", str(person.project / "pip.conf"))
    assert await proposed(person) == ["more.test", "my-pip.test"]


async def test_what_init_proposes_loads_once_it_is_uncommented(person):
    need("bwrap")
    person.write({"uv.lock": LOCKS["uv.lock"][0]})
    await write_starter(person.project)
    file = person.project / "treadle.toml"
    file.write_text(re.sub(r"(?m)^# (?=\[plugins\.slot-guard|network =)", "", file.read_text()))
    assert Config.read(person.project).plugins["slot-guard"] == {"network": ["files.test:8443", "index.test"]}
