"""`treadle task` and `treadle status`, as an operator types and reads them."""

import json

import pytest


def run(shop, *args, code=0):
    done = shop.treadle(*args)
    assert done.returncode == code, done.stdout + done.stderr
    return done


@pytest.fixture
def night(shop):
    shop.configure(attempts=1)
    shop.add(landed="touch landed", red="echo BROKEN > red")
    shop.add(seen="printf 'new \\033[2J' > seen # \x1b[2J", fields={"review": True, "labels": ["web"]})
    shop.add(later="true", after=["seen"])
    run(shop, "factory", "--until-idle", code=1)
    return shop


def test_status_puts_what_needs_a_person_first_and_can_filter(night):
    lines = run(night, "status").stdout.splitlines()
    heads = [line.split()[0] for line in lines[:-1] if not line.startswith("   ")]
    assert heads == ["Needs", "red", "seen", "Queued:", "later", "Finished:", "landed"]
    for options, ids in (
        (["--state", "review", "--state", "merged"], ["landed", "seen"]),
        (["--label", "web"], ["seen"]),
        (["--needs-person"], ["red", "seen"]),
        (["later"], ["later"]),
    ):
        assert [task["id"] for task in json.loads(run(night, "status", "--json", *options).stdout)] == ids
    assert "The states are: queued" in run(night, "status", "--state", "reveiw", code=2).stderr


def test_show_has_all_that_a_decision_takes(night):
    page = run(night, "task", "show", "seen").stdout
    for part in ("review, for", "1 file changed", "Done.", "add by keeper", "treadle task approve seen"):
        assert part in page
    history = json.loads(run(night, "task", "show", "seen", "--json").stdout)["history"]
    assert [entry["state"] for entry in history] == ["queued", "working", "checking", "review"]


def test_no_text_of_a_task_or_an_agent_can_drive_the_terminal(night):
    for command in (["status"], ["task", "show", "seen"], ["task", "diff", "seen"]):
        output = run(night, *command).stdout
        assert "\x1b" not in output
        assert r"\x1b[2J" in output


def test_add_and_edit_take_their_options(shop):
    shop.configure()
    options = ("--priority", "-2", "--model", "m", "--backend", "claude", "--label", "a", "--label", "b=c")
    run(shop, "task", "add", "One", *options, "--review")
    run(shop, "task", "add", "Two", "--after", "t1")
    fields = ("priority", "model", "backend", "labels", "review")
    assert [shop.tasks()["t1"][name] for name in fields] == [-2, "m", "claude", ["a", "b=c"], True]

    run(shop, "task", "edit", "t1", "t2", "--model", "", "--label", "", "--after", "", "--priority", "0")

    assert [shop.tasks()["t1"][name] for name in fields] == [0, None, "claude", [], True]
    assert "after" not in shop.tasks()["t2"]["causes"]


def test_a_forgotten_text_is_not_taken_from_the_ids(shop):
    shop.configure()
    shop.add(a="One", b="Two")
    assert "b is a task's id" in run(shop, "task", "send", "a", "b", code=2).stderr
    run(shop, "task", "take", "a", "b")
    run(shop, "task", "return", "a", "b")
    assert shop.states() == {"a": "queued", "b": "queued"}


def test_an_import_names_what_it_leaves_out(shop):
    shop.configure()
    (shop.root / "TODO.md").write_text("- [ ] Fix it\n- [~] Half done\n")
    assert "TODO.md:2: " in run(shop, "task", "import", shop.root / "TODO.md").stderr


def test_a_command_does_not_pass_for_a_session_in_the_log(shop):
    shop.configure()
    run(shop, "task", "add", "One")
    run(shop, "pause")
    assert [record["check"] for record in shop.records()] == ["task-add", "command"]
