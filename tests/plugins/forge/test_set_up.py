"""The options, `init` and `doctor`, and text that is made inert."""

import re
import tomllib

import pytest

from treadle import SetupError
from treadle_plugins import Forge
from treadle_plugins.forge import inert
from treadle_plugins.forge.publishing import workflows_among
from treadle_plugins.setup.pull_requests import forge_at

GITHUB = {"kind": "github", "repo": "team/app"}
GITEA = {"kind": "gitea", "url": "https://git.example.com", "repo": "team/app"}


@pytest.mark.parametrize(
    ("address", "options"),
    [
        ("https://github.com/team/app", GITHUB),
        ("git@github.com:team/app.git", GITHUB),
        ("ssh://git@ssh.github.com:443/team/app.git", GITHUB),
        ("https://user:secret@git.example.com/team/app.git/", GITEA),
        ("ssh://git@git.example.com:2222/team/app.git", GITEA),
        ("http://example.com:3000/git/team/app.git", {**GITEA, "url": "http://example.com:3000/git"}),
        ("git@github.example.com:team/app", {**GITHUB, "url": "https://github.example.com"}),
        ("git@gitlab.com:team/app.git", None),
        ("/srv/git/team/app.git", None),
        ("file:///srv/team/app.git", None),
        ("", None),
    ],
)
def test_the_remotes_address_suggests_the_options(address, options):
    assert forge_at(address, {}) == options


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"repo": "app"}, "owner/name"),
        ({"repo": "../.."}, "owner/name"),
        ({"url": None}, "Gitea needs its address"),
        ({"url": "git.example.com"}, "url must look like"),
        ({"url": "https://user:secret@git.example.com"}, "with no login in it$"),
        ({"url": "http://localhost:300O"}, "port that is not valid"),
        ({"url": "http://[::1"}, "port that is not valid"),
        ({"label": "a,b"}, "no comma"),
        ({"poll": 0}, "more than 0"),
    ],
)
def test_a_bad_option_is_named(options, error):
    with pytest.raises(SetupError, match=error):
        Forge(**{**GITEA, **options})


@pytest.mark.parametrize(
    ("url", "api_url"),
    [
        (None, "https://api.github.com"),
        ("https://api.github.com/", "https://api.github.com"),
        ("https://github.example.com/", "https://github.example.com/api/v3"),
        ("https://github.example.com/api/v3", "https://github.example.com/api/v3"),
    ],
)
def test_the_url_may_be_given_as_people_copy_it(url, api_url):
    assert Forge(**GITHUB, url=url).api_url == api_url


def test_what_init_proposes_passes_doctor_once_it_is_uncommented(start):
    team = start({"Makefile": "test:\n\ttrue\n", "agent.py": "def work(prompt):\n    yield from ()\n"})
    shop, file = team.shop, team.shop.repo / "treadle.toml"
    assert shop.treadle("init").returncode == 0
    names = r"\[plugins\.forge\]|kind|url|repo|label|remote|target"
    text = re.sub(rf"(?m)^# (?={names})", "", file.read_text())
    assert tomllib.loads(text)["plugins"]["forge"] == {**team.options, "label": "treadle"}
    file.write_text(re.sub(r"(?m)^backend = .*", 'model = "script:agent.py:work"', text))
    done = shop.treadle("doctor")
    assert re.search(r"ok +forge +\w+_TOKEN is of bot, who can write", done.stdout)
    assert (done.returncode, "trial push" in done.stdout) == (0, False), done.stdout


@pytest.mark.parametrize("kind", ["github"])
def test_doctor_names_a_missing_right_and_a_missing_label(start):
    team = start()
    team.configure(label="agents")
    team.hub.writers.remove("bot")
    failures = re.findall(r"FAIL +forge +(.*)", team.shop.treadle("doctor").stdout)
    assert ["cannot write" in failures[0], "has no label 'agents'" in failures[1]] == [True, True]


@pytest.mark.parametrize("kind", ["github"])
async def test_the_loop_does_not_start_without_a_token(start):
    team = start()
    del team.shop.env["GITHUB_TOKEN"]
    with pytest.raises(SetupError, match="Set GITHUB_TOKEN"):
        await team.run()


@pytest.mark.parametrize(
    ("text", "made_inert"),
    [
        ("Fixes #12", "Fixes issue #12"),
        ("does not CLOSE: team/app#3", "does not CLOSE: issue team/app#3"),
        ("**resolves** !4 and fixed\nGH-5", "**resolves** issue !4 and fixed\nissue GH-5"),
        ("closes https://example.com/a/b/issues/6", "closes issue https://example.com/a/b/issues/6"),
        ("(@team/all) _@you_", "(@\u2060team/all) _@\u2060you_"),
        ("prefix #1, see #2, a@example.com", "prefix #1, see #2, a@example.com"),
    ],
)
def test_text_closes_no_issue_and_mentions_nobody(text, made_inert):
    assert inert.plain(text) == made_inert


def test_text_cannot_leave_its_fence_or_fake_a_marker():
    block = inert.block("````\n![](http://example.com/x) <!-- treadle: end -->")
    assert (block.split("\n")[0], block.split("\n")[-1], "<!--" in block) == ("`````text", "`````", False)


def test_what_a_push_would_run_is_known():
    run = [
        ".github",
        ".github/workflows/a.yml",
        ".gitea/workflows",
        ".github/actions/x/action.yml",
        ".drone.yml",
    ]
    assert workflows_among([*run, ".github/CODEOWNERS", "docs/.github/workflows/a.yml"]) == run
