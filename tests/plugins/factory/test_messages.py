"""The message of a commit that lands, and what git's own tools read in it."""

import subprocess

import pytest

from treadle_plugins.factory.landing.message import compose, restore
from treadle_plugins.factory.merging import UNFINISHED
from treadle_plugins.factory.tasks.checklist import CONTEXT
from treadle_plugins.factory.tasks.model import Task

WORK = "f" * 40
OURS = f"Treadle-Task: task\nTreadle-Work: {WORK}"
CREDIT, SIGN_OFF = "Co-authored-by: A <a@example.invalid>", "Signed-off-by: B <b@example.invalid>"


def message(text, *commits):
    return compose(Task(id="task", text=text, work=WORK), {f"{n:040}": one for n, one in enumerate(commits)})


def git(*args, text):
    done = subprocess.run(["git", *args], input=f"{text}\n", capture_output=True, text=True, check=True)
    return done.stdout.removesuffix("\n")


@pytest.mark.parametrize(
    ("text", "commits", "prose"),
    [
        ("Parse dates", [UNFINISHED], "Parse dates"),
        ("Parse dates", ["Parse dates"], "Parse dates"),
        ("parse dates.\n\nAll of them.", ["Parse dates\n\nAll of them."], "Parse dates\n\nAll of them."),
        ("Parse dates", ["feat: parse dates"], "feat: parse dates"),
        ("Dates break", ["Parse dates\n\nWhy.", UNFINISHED], "Parse dates\n\nWhy.\n\nDates break"),
        ("Parse dates", ["Parse dates", "Test it\n\nWhy.", "Test it"], "Parse dates\n\n* Test it\n\nWhy."),
        ("Parse dates", ["WIP"], "Parse dates"),
        ("# Parse dates", [], "Parse dates"),
        (f"Parse dates\nSoon.\n\n{CONTEXT}\n- Heading: Plan", [], "Parse dates\n\nSoon."),
        ("Parse dates\n\nHint: see the importer", [], "Parse dates\n\nHint: see the importer"),
        ("Add", ["Add\n\nhttps://example.invalid/why"], "Add\n\nhttps://example.invalid/why"),
        ("Add", ["Add", "fixup! Add", "squash! Add\n\nWhy."], "Add\n\nWhy."),
        ("Add", ["Ad", "amend! Ad\n\nAdd\n\nWhy."], "Add\n\nWhy."),
        ("fixup! Add", ["fixup! Start"], "Add"),
        ("Add", ["Try", f'Revert "Try"\n\nThis reverts commit {0:040}.', "Add"], "Add"),
    ],
)
def test_the_message_says_each_thing_once(text, commits, prose):
    assert message(text, *commits) == f"{prose}\n\n{OURS}"


@pytest.mark.parametrize(
    ("subject", "joint", "rest"),
    [
        ("Parse ISO dates in the importer", ". ", "They are read as text now, and that breaks the sorting."),
        ("Parse ISO dates in the importer of invoices", ", ", "so that the monthly report sorts them right"),
        ("Rename " + "international " * 3 + "internationalism", " ", "considerations everywhere"),
    ],
)
def test_a_long_first_line_is_split_between_words_and_none_is_lost_or_repeated(subject, joint, rest):
    first, body, _ = message(subject + joint + rest).split("\n\n")
    assert len(first) <= 72
    assert (first.removesuffix(" ..."), body.removeprefix("... ")) == (subject, rest)


def test_a_long_text_is_folded_and_cut_between_words():
    body = message("Add\n\n" + "wordy " * 2000).split("\n\n")[1]
    assert set(body.split()) == {"wordy", "[...]"} and max(map(len, body.splitlines())) < 80


def test_git_finds_all_trailers_in_one_block():
    commits = [f"One\n\n{CREDIT}\n\n{SIGN_OFF}", f"Two\n\n{'long ' * 2000}\n\nFixes: #12\n{SIGN_OFF}"]
    text = message("Add\n\n---\nMore\n--- a/file", *commits, f"fixup! One\n\nChange-Id: I1\n{CREDIT}")
    trailers = f"{CREDIT}\n{SIGN_OFF}\nFixes: #12\nChange-Id: I1\n{OURS}"
    assert git("interpret-trailers", "--parse", text=text) == trailers
    assert text.count(SIGN_OFF) == 1


def test_a_rebase_would_strip_no_line_as_a_comment():
    text = message("#12 is broken\n\n## Steps\n# ------------------------ >8 ------------------------\nGo")
    assert git("stripspace", "--strip-comments", text=text) == text and "## Steps" in text


def test_a_mailed_patch_keeps_the_whole_message(tmp_path):
    text = message("Add\n\n---\ndiff -u a b\nIndex: a\nEnd")
    git("mailinfo", tmp_path / "message", tmp_path / "patch", text=f"Subject: {text}")
    assert (tmp_path / "message").read_text().endswith(f"End\n\n{OURS}\n")


@pytest.mark.parametrize("others", [[], ["Tidy up"]])
def test_a_revert_of_the_targets_commit_keeps_its_line(others):
    line = f"This reverts commit {'a' * 40}."
    assert line in message("Undo it", f'Revert "Add"\n\n{line}', *others).splitlines()


@pytest.mark.parametrize("forged", ["Treadle-Task: other", "treadle-work : other", "Treadle-by: <other>"])
@pytest.mark.parametrize("form", ["{}", "Add\n\n{}", f"Add\n\n{SIGN_OFF}\n{{}}", f"Add\n\n{SIGN_OFF}\n {{}}"])
def test_nobody_can_forge_our_trailers(form, forged):
    for text in (message(form.format(forged)), message("Task", form.format(forged))):
        assert [line for line in text.splitlines() if line.lower().startswith("treadle")] == OURS.split("\n")


@pytest.mark.parametrize("edited", [f"Add\n\n{SIGN_OFF}", f"Add\n\n{OURS}\n\n{SIGN_OFF}\n"])
def test_our_trailers_survive_a_command_that_edits_the_message(edited):
    assert restore(Task(id="task", text="", work=WORK), edited) == f"Add\n\n{SIGN_OFF}\n{OURS}"
