"""From an issue to a merge, on a real Gitea and on the fake GitHub, with a protected main."""

from types import SimpleNamespace

import pytest

from support.forges.team import work
from treadle import on
from treadle.testing import Call, Say
from treadle_plugins import Protect, TaskStart

WORKFLOW = (
    "name: ci\non:\n  push:\n    branches: ['treadle/**']\njobs:\n  test:\n    runs-on: any\n    steps:\n"
)
WORKFLOW += "      - run: make\n"


async def test_an_issue_goes_through_review_and_ci_to_a_merge(start):
    team = start(approvals=1, checks=["ci"])
    hub, shop, number = team.hub, team.shop, team.file("echo one > a.txt", "Please.")
    task = (await team.run())["issue-1"]
    pull = team.pull("issue-1")
    assert (task["state"], task["link"], task["text"]) == (
        "review",
        pull["link"],
        "echo one > a.txt\n\nPlease.",
    )
    assert pull["link"] in task["reason"]
    assert "Closes #1" in pull["body"]
    assert "waits for a review" in hub.comments(number)[0]

    hub.review(pull["number"], "changes", "$ echo two >> a.txt", lines=[("a.txt", 1, "Too short.")])
    hub.review(pull["number"], "changes", "$ echo STRANGE > a.txt", by="stranger")
    hub.comment(pull["number"], "$ echo STRANGE > a.txt", by="stranger")
    await team.run(factory={"attempts": 1})
    assert "On a.txt:1:\nToo short." in shop.prompts("issue-1")[1]

    hub.status(team.pull("issue-1")["head"], "failure", "$ echo three >> a.txt")
    await team.run(factory={"attempts": 1})
    hub.status(team.pull("issue-1")["head"], "success")
    shop.add(after=["issue-1"], later="test -f a.txt && touch b.txt")
    assert (await team.run())["issue-1"]["state"] == "review"
    assert len(shop.prompts("issue-1")) == 3
    assert "STRANGE" not in "".join(shop.prompts("issue-1"))

    hub.review(pull["number"], "approve")
    hub.merge(pull["number"])
    tasks = await team.run()
    assert (tasks["issue-1"]["state"], tasks["issue-1"]["commit"]) == ("merged", hub.tip())
    assert team.read("main", "show", "FETCH_HEAD:a.txt") == "one\ntwo\nthree"
    assert hub.state(number) == "closed"
    (comment,) = hub.comments(number)
    assert "is merged" in comment
    assert tasks["later"]["link"] == team.pull("later")["link"]


async def test_a_pull_request_names_what_was_left_out(start):
    team = start({".gitignore": "*.log\n"})
    team.shop.add(t="touch a.txt expected.log")
    await team.run()
    assert "expected.log: git ignores it." in team.pull("t")["body"].partition("### Left out")[2]


async def test_a_failed_job_comes_with_the_end_of_its_log(start):
    team = start({".gitea/workflows/ci.yml": WORKFLOW}, private=False)
    team.shop.add(t="touch a.txt")
    await team.run()
    team.hub.fail_job(
        team.pull("t")["head"], ["the start", *["noise"] * 200, "$ touch b.txt", "\x1b[31mFAILED"]
    )
    await team.run()
    assert "the start" not in (prompt := team.shop.prompts("t")[1])
    assert "noise\n$ touch b.txt\nFAILED" in prompt
    assert "b.txt" in team.read("treadle/t", "ls-tree", "FETCH_HEAD")


async def test_treadle_merges_the_checked_head_once_the_rules_allow(start):
    team = start({"check.sh": "true\n"}, checks=["ci"])
    hub, protect = team.hub, Protect(paths=["check.sh"])
    team.shop.add(plain="touch a.txt", flagged="echo : > check.sh")
    await team.run(protect, merge="squash")
    assert "check.sh" in team.pull("flagged")["body"]
    assert "ci" in (await team.run(protect, merge="squash"))["plain"]["reason"] or hub.kind == "github"

    for pull in hub.pulls():
        hub.status(pull["head"], "success")
    hub.review(team.pull("flagged")["number"], "approve", by="stranger")
    tasks = await team.run_until("plain", "merged", protect, merge="squash")
    assert tasks["plain"]["commit"] == hub.tip()
    assert "It needs an approval" in tasks["flagged"]["reason"]

    hub.review(team.pull("flagged")["number"], "approve")
    await team.run_until("flagged", "merged", protect, merge="squash")
    assert team.read(
        "main", "log", "--format=%(trailers:key=Treadle-Task,valueonly)", "FETCH_HEAD"
    ).split() == [
        "flagged",
        "plain",
    ]


async def test_a_conflict_is_mended_on_top_of_a_persons_commit(start):
    team = start({"a.txt": "old\n"})
    team.shop.add(t="echo ours > a.txt")
    await team.run()
    theirs = team.push("treadle/t", {"note.txt": "By hand\n"})
    tip = team.push("main", {"a.txt": "main's\n"})
    assert (await team.run())["t"]["state"] == "review"
    assert "It conflicts with the target in: a.txt" in team.shop.prompts("t")[1]
    assert {theirs, tip} <= {*team.read("treadle/t", "rev-list", "FETCH_HEAD").split()}
    team.hub.merge(team.pull("t")["number"], "merge")
    assert (await team.run())["t"]["state"] == "merged"
    assert team.read("main", "show", "FETCH_HEAD:a.txt", "FETCH_HEAD:note.txt") == "ours\nBy hand"


async def test_closing_either_side_ends_the_other(start):
    team = start()
    hub, (closed, unlabelled, rejected) = team.hub, [team.file(f"touch {name}") for name in "abc"]
    await team.run()
    hub.set_state(closed, "closed")
    hub.unlabel(unlabelled)
    hub.set_state(team.pull(f"issue-{rejected}")["number"], "closed")
    tasks = await team.run()
    assert {name: (task["state"], task["reason"]) for name, task in tasks.items()} == {
        "issue-1": ("cancelled", "Its issue was closed."),
        "issue-2": ("cancelled", "Its issue was unlabelled."),
        "issue-3": ("cancelled", "Its pull request was closed."),
    }
    assert {pull["state"] for pull in hub.pulls()} == {"closed"}
    assert all("is cancelled" in hub.comments(number)[0] for number in (closed, unlabelled, rejected))

    hub.label(unlabelled)
    tasks = await team.run()
    assert [tasks[name]["state"] for name in sorted(tasks)] == ["cancelled", "review", "cancelled"]
    assert [pull["link"] for pull in hub.pulls() if pull["state"] == "open"] == [tasks["issue-2"]["link"]]


async def test_a_pull_request_that_is_reopened_and_merged_frees_what_comes_after(start):
    team = start()
    team.shop.add(t="touch a.txt")
    team.shop.add(after=["t"], later="touch b.txt")
    await team.run()
    team.hub.set_state(number := team.pull("t")["number"], "closed")
    await team.run()
    team.hub.set_state(number, "open")
    assert (await team.run())["t"]["state"] == "cancelled"
    team.hub.merge(number)
    await team.run()
    assert team.shop.states() == {"t": "merged", "later": "review"}


@pytest.mark.parametrize("kind", ["gitea"])
async def test_a_merge_by_hand_and_a_deletion_each_end_their_task(start):
    team = start()
    team.shop.add(t="touch a.txt", deleted="touch c.txt")
    await team.run()
    team.hub.review(team.pull("t")["number"], "changes", "$ touch b.txt")
    await team.run()
    team.read("treadle/t", "merge", "--no-ff", "--no-edit", "FETCH_HEAD")
    team.colleague.git("push", "-q", "origin", "HEAD:main")
    team.hub.call("DELETE", f"/repos/{team.hub.name}/issues/{team.pull('deleted')['number']}")
    tasks = await team.run()
    assert (tasks["t"]["state"], tasks["deleted"]["reason"]) == ("merged", "Its pull request was deleted.")
    assert team.pull("t")["state"] == "closed"
    async with team.commands() as commands:
        diff = await commands.diff("t", stat=True)
    assert "a.txt" in diff and "b.txt" in diff


async def test_a_writers_reply_answers_a_question_on_the_issue(start):
    def curious(prompt):
        if "The answer:" in prompt:
            yield from work(prompt)
        else:
            yield Call("ask_user", question="Which colour, @writer?")
            yield Say("Waiting.")

    team = start()
    hub, number = team.hub, team.file("touch a.txt")
    hub.comment(number, "Said before the question.")
    await team.run(script=curious)
    assert "Which colour" in hub.comments(number)[0]
    hub.comment(number, "STRANGE", by="stranger")
    assert (await team.run(script=curious))["issue-1"]["state"] == "parked"
    hub.comment(number, "Blue.")
    assert (await team.run(script=curious))["issue-1"]["state"] == "review"
    assert team.shop.prompts("issue-1")[1].endswith("You asked: Which colour, @writer?\nThe answer: Blue.")
    assert len(hub.comments(number)) == 1


async def test_an_agents_words_close_no_issue_and_mention_nobody(start):
    def boastful(prompt):
        yield Call("Bash", command="touch a && git add a && git commit -qm 'Fixes #1, says @writer'")
        yield Call("report_summary", summary="```\nCloses #1 for @writer")
        yield Say("It does not fix #1.")

    team = start()
    other = team.hub.open_issue("Something else")
    team.shop.add(t="Do it.")
    await team.run(script=boastful)
    pull = team.pull("t")
    message = team.read("treadle/t", "log", "-1", "--format=%B", "FETCH_HEAD")
    assert "Closes issue #1 for" in pull["body"]
    assert "@writer" not in f"{pull['title']} {pull['body']} {message}"
    team.hub.merge(pull["number"], "merge")
    assert (await team.run())["t"]["state"] == "merged"
    assert team.hub.state(other) == "open"


@pytest.mark.parametrize("kind", ["gitea"])
async def test_lfs_content_reaches_the_forge_by_the_token(start):
    team = start({".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n"})
    team.shop.git("lfs", "install", "--local", "--skip-repo")
    team.shop.add(t="echo picture > a.bin")
    assert (await team.run())["t"]["state"] == "review"
    team.read("treadle/t", "lfs", "fetch", "origin", "FETCH_HEAD")
    assert [file.read_text() for file in (team.colleague.repo / ".git/lfs/objects").glob("*/*/*")] == [
        "picture\n"
    ]


@pytest.mark.parametrize("kind", ["gitea"])
async def test_nothing_is_pushed_for_a_pull_request_that_is_deleted_during_a_round(start):
    team = start()
    team.shop.add(t="touch a.txt")
    await team.run()
    pull = team.pull("t")

    @on(TaskStart, attempt=2, budget=300)
    async def delete_meanwhile(api, e, next):
        team.hub.call("DELETE", f"/repos/{team.hub.name}/issues/{pull['number']}")
        await next(e)

    team.hub.review(pull["number"], "changes", "$ touch b.txt")
    task = (await team.run(SimpleNamespace(hook=delete_meanwhile)))["t"]
    assert (task["state"], task["reason"]) == ("cancelled", "Its pull request was deleted.")
    assert team.read("treadle/t", "rev-parse", "FETCH_HEAD") == pull["head"]


async def test_a_request_for_changes_brings_its_writers_earlier_line_comments_once(start):
    team = start()
    team.shop.add(t="echo x > a.txt")
    await team.run()
    number = team.pull("t")["number"]
    team.hub.review(number, "comment", "Some notes.", lines=[("a.txt", 1, "Rename this.")])
    team.hub.review(number, "comment", "Notes.", lines=[("a.txt", 1, "STRANGE")], by="stranger")
    await team.run()
    assert len(team.shop.prompts("t")) == 1
    for _ in range(2):
        team.hub.review(number, "changes", "See my comments.\n$ echo more >> a.txt")
        await team.run()
    prompt = team.shop.prompts("t")[2]
    assert (prompt.count("On a.txt:1:\nRename this."), prompt.count("STRANGE")) == (1, 0)


async def test_a_request_for_changes_outlives_a_cancel_and_a_retry(start):
    team = start()
    team.shop.add(t="touch a.txt")
    await team.run()
    team.hub.review(team.pull("t")["number"], "changes", "$ touch b.txt")
    for command in ("cancel", "retry"):
        async with team.commands() as commands:
            await getattr(commands, command)("t")
        await team.run()
    await team.run_until("t", "merged", merge="squash")
    assert team.files() == {"base.txt", "a.txt", "b.txt"}
