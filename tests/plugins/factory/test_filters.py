"""Content filters other than Git LFS."""

import pytest

from support.cloning import fresh_clone, notes, plain_git
from treadle import SetupError

ROT13 = "tr a-z n-za-m"


def define(shop, command, *scope):
    for direction in ("clean", "smudge"):
        plain_git(shop).git("config", *scope, f"filter.code.{direction}", command)


@pytest.mark.parametrize("attributes", ["deep/.gitattributes", ".git/info/attributes"])
@pytest.mark.parametrize("config", ["local", "conditional"])
async def test_a_filter_that_only_the_checkout_has_stops_the_start(shop, config, attributes):
    (shop.write if attributes.startswith(".git/") else shop.commit)({attributes: "*.key filter=code\n"})
    if config == "local":
        define(shop, ROT13)
    else:
        define(shop, ROT13, "--file", shop.root / "included")
        shop.git("config", "--global", f"includeIf.gitdir:{shop.repo}/.path", shop.root / "included")
    with pytest.raises(SetupError, match=r"filter\.code\. It is set for this checkout alone"):
        await shop.drain()
    assert not shop.leftovers()


@pytest.mark.parametrize("files", [{}, {"a.key": "text\n"}])
@pytest.mark.parametrize("required", ["true", "false"])
async def test_a_global_filter_that_fails_in_a_slot_stops_the_start(shop, required, files):
    shop.write({".git/key": ""})
    define(shop, f"test -f .git/key && {ROT13}", "--global")
    shop.git("config", "--global", "filter.code.required", required)
    shop.commit({".gitattributes": "*.key filter=code\n", **files})
    with pytest.raises(SetupError, match=r"requires filter\.code\."):
        await shop.drain()


async def test_a_global_filter_that_works_in_a_slot_is_applied(shop):
    define(shop, ROT13, "--global")
    shop.commit({".gitattributes": "*.key filter=code\n", "old.key": "old\n"})
    shop.add(task="cat old.key > new.key; cat old.key > plain")
    await shop.drain()
    assert shop.git("show", "main:new.key", "main:plain") == "byq\nold"
    assert (fresh_clone(shop) / "new.key").read_text() == "old\n"


async def test_a_filter_that_no_attribute_names_is_no_obstacle(shop):
    define(shop, "false")
    shop.commit({".gitattributes": "# *.key filter=code\n"})
    shop.add(task="touch new")
    assert (await shop.drain())["task"]["state"] == "merged"


async def test_a_filter_of_the_checkout_that_only_smudges_is_named_and_no_obstacle(shop):
    shop.git("config", "filter.code.smudge", "cat")
    shop.commit({".gitattributes": "*.key filter=code\n"})
    await shop.drain()
    assert "filter.code.smudge" in notes(shop)


def test_doctor_names_the_filter(shop):
    define(shop, ROT13)
    shop.commit({".gitattributes": "*.key filter=code\n"})
    shop.configure()
    done = shop.treadle("doctor")
    assert done.returncode == 2
    assert "filter.code" in done.stdout
