"""Whose words count, what may be pushed, and where the token goes."""

import time
from types import SimpleNamespace

import pytest

from support.forges.team import work
from treadle import on
from treadle_plugins import Gate, Refused, SlotGuard
from treadle_plugins.forge.hidden_text import without_comments

ON_GITHUB = pytest.mark.parametrize("kind", ["github"])


def next_second():
    """A forge tells time in whole seconds."""
    time.sleep(1.1)


@pytest.mark.parametrize(("kind", "private"), [("gitea", False), ("gitea", True), ("github", True)])
async def test_text_that_a_stranger_changed_after_the_labelling_is_not_run(start, private):
    team = start(private=private)
    hub = team.hub
    edited, renamed = (team.file("touch a", "Harmless.", by="stranger") for _ in range(2))
    unlabelled = hub.open_issue("touch b", by="stranger")
    next_second()
    hub.edit(edited, body="$ touch STRANGE", by="stranger")
    hub.edit(renamed, title="touch STRANGE", by="stranger")
    hub.comment(edited, "<!-- treadle: refused -->\nA look-alike.", by="stranger")
    assert await team.run() == {}
    for number in (edited, renamed):
        (comment,) = hub.comments(number)
        assert "may have been changed after it was labelled" in comment
    assert not hub.comments(unlabelled)


async def test_a_new_labelling_vouches_for_the_text_that_the_page_shows(start):
    team = start(private=False)
    hub, number = team.hub, team.file("touch a", by="stranger")
    hub.edit(number, body="Seen.<!--\n$ touch STRANGE\n-->", by="stranger")
    await team.run()
    hub.unlabel(number)
    next_second()
    hub.label(number)
    hub.comment(number, "A stranger's comment changes no text.", by="stranger")
    assert (await team.run())["issue-1"]["text"] == "touch a\n\nSeen."

    hub.edit(number, body="$ touch STRANGE", by="stranger")
    assert (await team.run())["issue-1"]["text"] == "touch a\n\nSeen."
    (comment,) = hub.comments(number)
    assert "The task keeps the earlier text." in comment


@ON_GITHUB
async def test_a_label_or_a_reopening_by_somebody_who_cannot_write_starts_nothing(start):
    team = start()
    hub = team.hub
    hub.label(triaged := hub.open_issue("touch a"), by="stranger")
    reopened = team.file("touch b", by="stranger")
    hub.set_state(reopened, "closed")
    hub.set_state(reopened, "open", by="stranger")
    assert await team.run() == {}
    assert "label was not added by somebody who can write" in hub.comments(triaged)[0]
    assert "reopened by somebody who cannot write" in hub.comments(reopened)[0]


@ON_GITHUB
async def test_a_change_to_a_workflow_is_pushed_only_after_a_local_approval(start):
    team = start()
    team.shop.add(t="mkdir -p .github/workflows && touch .github/workflows/ci.yml")
    task = (await team.run())["t"]
    assert (task["state"], task["link"]) == ("review", None)
    assert ".github/workflows/ci.yml" in task["reason"]
    assert "treadle/t" not in team.colleague.git("ls-remote", "origin")
    await team.shop.person.approve("t")
    assert (await team.run())["t"]["link"] == team.pull("t")["link"]

    team.hub.review(team.pull("t")["number"], "changes", "$ touch a.txt")
    assert (await team.run())["t"]["causes"] == ["pull-request"]
    team.hub.review(team.pull("t")["number"], "changes", "$ echo more > .github/workflows/ci.yml")
    assert (await team.run())["t"]["causes"] == ["unpushed"]
    assert team.read("treadle/t", "show", "FETCH_HEAD:.github/workflows/ci.yml") == ""


@ON_GITHUB
async def test_a_local_approval_lets_treadle_merge_a_task_that_needs_one(start):
    team = start()
    team.shop.add(fields={"review": True}, t="touch a")
    team.shop.add(other="touch b")
    await team.run()
    with pytest.raises(Refused, match="Review it on its pull request"):
        await team.shop.person.approve("other")
    assert (await team.run(merge="merge"))["t"]["state"] == "review"
    await team.shop.person.approve("t")
    assert (await team.run(merge="merge"))["t"]["commit"] == team.hub.tip()


@ON_GITHUB
async def test_the_token_reaches_no_agent_argument_file_or_record(start, tmp_path):
    team, commands = start(), []
    shop, token = team.shop, team.hub.token
    shop.git("config", "--global", "credential.helper", "store")

    @on("process.run")
    async def watch(api, e, next):
        commands.append(" ".join(e.argv))
        return await next(e)

    shop.add(t="env > seen.txt")
    gate, guard = (
        Gate(commands=[f"! env | grep -q '[{token[0]}]{token[1:]}'"]),
        SlotGuard(pass_env=["*TOKEN"]),
    )
    factory = {"gate": gate, "guard": guard, "setup": ["env > .git/set-up.txt"]}
    tasks = await team.run(SimpleNamespace(hook=watch), script=work, factory=factory)
    assert tasks["t"]["state"] == "review"
    assert "PATH=" in (seen := team.read("treadle/t", "show", "FETCH_HEAD:seen.txt"))
    assert "TOKEN" not in seen
    assert token not in "".join(commands)
    assert not [
        file for file in tmp_path.rglob("*") if file.is_file() and token.encode() in file.read_bytes()
    ]


@pytest.mark.parametrize("kind", ["gitea"])
async def test_a_member_of_a_team_that_only_reads_is_a_stranger(start):
    team = start()
    hub = team.hub
    hub.move_to_an_organisation({"read": ["stranger"], "write": ["bot", "writer"]})
    team.point_at_the_project()
    team.file("touch a")
    await team.run()
    hub.review(team.pull("issue-1")["number"], "changes", "$ touch STRANGE", by="stranger")
    assert (await team.run())["issue-1"]["attempts"] == 1


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("A lone `<!--` crashes it.<!-- x -->\n\nSteps", "A lone `<!--` crashes it.\n\nSteps"),
        ("```\r\n<p><!-- a --></p>\r\n```\r\n<!-- x -->", "```\r\n<p><!-- a --></p>\r\n```\r\n"),
        ("a\n<!--\n\n`<!--` x\n-->b", "a\nb"),
        ("a|b\n-|-\n`c|<!-- x -->`", "a|b\n-|-\n`c|`"),
        ("`<!--1;` <!-- x", "`<!--1;` "),
    ],
)
def test_only_what_the_page_hides_is_taken_out_of_a_strangers_text(written, kept):
    assert without_comments(written) == kept
