"""What a task must be like to be stored."""

import subprocess
import sys

import pytest

from treadle_plugins import TaskAdd
from treadle_plugins.factory.tasks.drafts import (
    Refused,
    check_draft,
    check_labels,
    check_text,
    clean_text,
    refuse_cycles,
    storable,
)


@pytest.mark.parametrize(
    ("field", "allowed", "refused", "cause"),
    [
        pytest.param("text", "x" * 100_000, "x" * 100_001, "limit of 100,000", id="long"),
        ("text", ".", " \n", "is empty"),
        ("text", "\t0", "a\0", "NUL"),
        ("text", "café", "caf\udce9", "not UTF-8"),
        ("text", "7", 7, "must be text"),
        ("task_id", "a.b-c_d", "../up", "cannot be an id"),
        ("task_id", "a.locks", "a.lock", "cannot be an id"),
        ("task_id", "force", "--force", "cannot be an id"),
        ("task_id", "a" * 64, "a" * 65, "cannot be an id"),
        ("task_id", "a", "a\n", "cannot be an id"),
        ("task_id", "7", 7, "cannot be an id"),
        ("after", ["7"], [7], "`after` takes ids as text"),
        ("priority", 2**31 - 1, 2**31, "lies between"),
        ("priority", -(2**31), -(2**31) - 1, "lies between"),
        ("priority", 1, True, "whole number"),
        ("priority", 1, "1", "whole number"),
        ("model", None, "", "cannot be a model"),
        ("model", "m" * 200, "m" * 201, "cannot be a model"),
        ("backend", "claude", "a\nb", "cannot be a backend"),
        ("labels", ["docs", "team=web"], ["docs", " "], "cannot be a label"),
        ("labels", ["good first issue"], ["\x1b[2J"], "cannot be a label"),
        ("labels", ["a" * 100], ["a" * 101], "cannot be a label"),
        ("labels", ["1"], [1], "cannot be a label"),
        ("labels", ["a"] * 50, ["a"] * 51, "at most 50 labels"),
        ("review", True, "yes", "true or false"),
    ],
)
def test_a_field_is_refused_only_past_its_bounds(field, allowed, refused, cause):
    check_draft(TaskAdd(**{"text": "Fix it", field: allowed}))
    with pytest.raises(Refused, match=cause):
        check_draft(TaskAdd(**{"text": "Fix it", field: refused}))


def test_a_refusal_says_which_text_it_means():
    with pytest.raises(Refused, match="the answer is empty"):
        check_text(" ", "answer")


def test_one_text_is_not_taken_for_a_label_of_each_letter():
    with pytest.raises(Refused, match="as a list"):
        check_labels("docs")


@pytest.mark.parametrize(
    ("after", "message"),
    [
        ({"a": ["a"]}, "a cycle: a after a"),
        ({"a": ["b"], "b": ["c"], "c": ["a"]}, "a cycle: a after b after c after a"),
        (
            {f"t{n}": [f"t{(n + 1) % 5000}"] for n in range(5000)},
            "a cycle: t0 after t1 after t2 after ... after t4999 after t0 (5,000 tasks)",
        ),
    ],
)
def test_a_cycle_is_named_briefly(after, message):
    with pytest.raises(Refused) as refusal:
        refuse_cycles(after)
    assert str(refusal.value) == message


def test_two_ways_to_one_task_are_no_cycle():
    assert refuse_cycles({"a": ["b", "c"], "b": ["stored"], "c": ["stored"]}) is None


def test_what_a_database_cannot_hold_is_replaced():
    assert storable("é\0\udce9") == "é??"


def test_stored_text_has_plain_line_ends_and_no_margin():
    assert clean_text(" a\r\n b\r\n") == "a\n b"


def test_checking_a_draft_does_not_load_the_markdown_parser():
    code = "import sys, treadle_plugins.factory.tasks.drafts; sys.exit('markdown_it' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
