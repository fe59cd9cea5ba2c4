"""Reading a Markdown checklist or JSON Lines."""

import json
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from treadle import SetupError, TreadleError
from treadle_plugins import TaskAdd
from treadle_plugins.factory.tasks.checklist import CONTEXT
from treadle_plugins.factory.tasks.lists import read_tasks

PLAN = """\
# Plan
- [x] Add tests
- [ ] Café menu
  with details

  ```
  - [ ] in a fence
  ```
  <!-- an aside -->
  - [ ] Nested
\t- [ ] Deeper
* [ ] Add tests
1. [] Add tests
- [a link](x)
<!--
- [ ] Commented out
-->
Prose.

## Later
- [ ]* tune it
  - [-] not now
-[ ] Add tests
> - [ ] Quoted
"""
# What `treadle task import` of commit 52ed918 printed for PLAN.
PRINTED_BEFORE = [
    "i8e3c6b2e6e",
    "ia5e4744f2c",
    "ie0064f3827",
    "ib375847913-2",
    "ib375847913-3",
    "i0f00f85477",
    "ib375847913-4",
]


@pytest.fixture
def read(tmp_path):
    def read(text, name="TODO.md"):
        (tmp_path / name).write_bytes(text.encode())
        return read_tasks(tmp_path / name)

    return read


def own_words(tasks):
    return [entry.draft.text.partition(f"\n\n{CONTEXT}")[0] for entry in tasks.entries]


def context(entry):
    return [line.partition(": ")[2] for line in entry.draft.text.partition(f"{CONTEXT}\n")[2].splitlines()]


def drafts(tasks):
    return [(entry.draft.task_id, entry.draft.text) for entry in tasks.entries]


def noted_lines(tasks):
    return [int(re.search(r"TODO\.md:(\d+): ", note)[1]) for note in tasks.notes]


def test_the_example_in_the_docs_gives_the_text_that_they_show(read):
    page = (Path(__file__).parents[3] / "docs" / "task-lists.md").read_text()
    source, shown = (re.search(rf"```{kind}\n(.*?)\n```", page, re.S)[1] for kind in ("markdown", "text"))
    assert [entry.draft.text for entry in read(source).entries] == [shown]


def test_the_same_words_under_two_headings_are_two_tasks(read):
    tasks = read("### The exporter\n- [ ] write tests\n### The login form\n- [ ] write tests\n")
    assert [entry.draft.text for entry in tasks.entries] == [
        f"write tests\n\n{CONTEXT}\n- Heading: The exporter",
        f"write tests\n\n{CONTEXT}\n- Heading: The login form",
    ]


def test_the_same_words_under_the_headings_of_two_files_have_two_ids(read):
    first, second = (read(f"# {name}\n- [ ] write tests\n").entries[0] for name in "AB")
    assert first.draft.task_id != second.draft.task_id


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("# A\n## B\n### C\n## D ##\n- [ ] x", ["A", "D"]),
        ("A\n===\nB\n---\n- [ ] x", ["A", "B"]),
        ("# A\n\n        - [ ] x", ["A"]),
        ("---\ntitle: T\n# remark\ntags: []\n---\n- [ ] x", []),
        ("---\n# A\n- [ ] x\n---", ["A"]),
        ("# A\n```sh\n# remark\n```\n<!--\n# B\n-->\n- [ ] x", ["A"]),
        ("# A\n> # Aside\n\n- [ ] x", ["A"]),
        ("# A\n> [!todo] B\n> - [ ] x", ["A", "[!todo] B"]),
        ("# A\n<details>\n<summary><b>B</b></summary>\n- [ ] x\n</details>", ["A", "B"]),
        ("# A\n<details><summary>B</summary>\n\n- [ ] y\n</details>\n\n- [ ] x", ["A"]),
        ("<h2>A</h2>\n- [ ] x", ["A"]),
        ("**A**\n- [ ] y\n**B**\n- [ ] x", ["**B**"]),
        ("# A\nBefore the release:\n\n- [ ] x", ["A", "Before the release:"]),
        ("A:\n- [ ] y\n\nProse.\n- [ ] x", []),
        ("- [x] A\n  wrapped\n\n  A detail.\n  - [ ] B\n    - [ ] x", ["A wrapped", "B"]),
        ("- A\n  - [ ] y\n- B\n  - [ ] x", ["B"]),
        ("- [ ] A\n  - [ ] y\n- [ ] x", []),
        ("10. [ ] A\n  - [ ] x", ["A"]),
        ("- [ ] A\n - [ ] x", ["A"]),
        ("- [ ] A\n\t- [ ] y\n\t- [ ] x", ["A"]),
        ("- [ ] A\n\xa0\xa0-\xa0[\xa0]\xa0x", ["A"]),
        ("- [ ] A\n        - [ ] x", ["A"]),
        ("- [ ] A\n<!-- remark -->\n  - [ ] x", ["A"]),
        ("- [ ] A\n  > - [ ] x", ["A"]),
        ("- [ ] A\n> - [ ] x", []),
        ("> - [-] A\n>   - [ ] x", ["A"]),
    ],
)
def test_a_task_carries_its_headings_and_parents(read, source, expected):
    entry = read(source).entries[-1]
    assert (entry.draft.text.partition("\n")[0], context(entry)) == ("x", expected)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("- [ ] Use `<b>` &amp; \\*[it](x)", ["Use `<b>` &amp; \\*[it](x)"]),
        ("- [ ]**Bold** x\n- [ ] *.py", ["**Bold** x", "*.py"]),
        ("- [ ] T001 [P] [US1] a\n+ [  ] b\n3) [] c\n-[ ]d\n- - [ ] e", ["T001 [P] [US1] a", *"bcde"]),
        ("- [ ] 1. a\n  - step\n  - _Requirements: 1.1_", ["1. a\n- step\n- _Requirements: 1.1_"]),
        ("- [ ] a\n  - [ ] b\n    of b\n  of a", ["a\nof a", "b\nof b"]),
        ("- [ ] a line that\nwraps\n\nProse.", ["a line that\nwraps"]),
        ("- [ ] a\n  ```make\n  all:\n  \ttrue\n  ```", ["a\n```make\nall:\n\ttrue\n```"]),
        ("- [ ] a\n  > said\n  <!-- hidden -->", ["a\n> said"]),
        ("- [ ]\n  a", ["a"]),
        ("- [ ] a\n---\n* * *\n- [ ] b\n  ---", ["a", "b\n---"]),
        ("> - [ ] a\n>   more\n> > - [ ] b", ["a\nmore", "b"]),
        ("Prose\n2. [ ] a\n<div>\n- [ ] b\n</div>", ["a", "b"]),
        ("- [ ] a\n\ufeff- [ ] b", ["a", "b"]),
        ("- [ ] a\n  ```\n  open\n- [ ] b", ["a\n```\nopen", "b"]),
        ("- [ ] a\n  <!-- open\n- [ ] b", ["a", "b"]),
        ("# TODO\n- [X] a\n- [✓] b\n- [✔️] c\n\nUse `[ ]` or int[] x.\n- [1] A note", []),
    ],
)
def test_open_boxes_are_queued_as_typed_with_no_note(read, source, expected):
    tasks = read(source)
    assert (own_words(tasks), tasks.notes) == (expected, [])


@pytest.mark.parametrize("box", ["- [ ]* tune it", "- [ ]\\* tune it"])
def test_an_optional_box_is_queued_without_its_star_and_named(read, box):
    tasks = read(box)
    assert (own_words(tasks), noted_lines(tasks)) == (["tune it"], [1])


@pytest.mark.parametrize(
    ("source", "line", "why"),
    [
        *[(f"- [{mark}] x", 1, "neither open nor ticked") for mark in "-~/>?!"],
        ("- [ ]", 1, "no text"),
        ("- [ ] a\n- x", 2, "no box"),
        ("- [x] a - [ ] x", 1, "first box is ticked"),
        ("| a | b |\n|---|---|\n| x | [ ] |", 3, "begins with"),
        *[
            (typed, 1, "begins with")
            for typed in [
                *[
                    "[ ] x",
                    "[] x",
                    "• [ ] x",
                    "a. [ ] x",
                    "1.2 [ ] x",
                    "☐ x",
                    "- ⬜ x",
                    "### [ ] x",
                    "- ( ) x",
                ],
                *[
                    "- **[ ] x**",
                    "- \\[ \\] x",
                    "- [ ](x)",
                    "- [TODO] x",
                    "TODO: x",
                    '<input type="checkbox"> x',
                ],
            ]
        ],
        ("- [x] a\n  [ ] x", 2, "left out"),
        ("- [ ] a\n  [ ] x", 2, "detail of line 1"),
        ("```\n- [ ] x\n```", 2, "fence that opens on line 1"),
        ("~~~\nopen\n\n- [ ] x", 4, "fence that opens on line 1"),
        ("- [ ] a\n      ```\n      - [ ] x\n      ```", 3, "fence that opens on line 2"),
        ("<!-- - [ ] x -->", 1, "comment"),
        ("<!-- open\n\n- [ ] x", 3, "comment that opens on line 1"),
    ],
)
def test_what_looks_like_open_work_and_is_no_task_is_named_by_line(read, source, line, why):
    tasks = read(f"- [x] done\n# Next\n{source}")
    why = re.sub(r"\d+", lambda number: str(int(number[0]) + 2), why)
    assert noted_lines(tasks) == [line + 2]
    assert why in tasks.notes[0]
    assert "x" not in [words.partition("\n")[0] for words in own_words(tasks)]


MARGINS = ["", " ", "  ", "      ", "\t", "> ", ">", "  > ", "\xa0", "- ", "1. "]
WORDS = [
    "- [ ] work",
    "2. [ ] work",
    "- [x] done",
    "```",
    "~~~",
    "<!--",
    "-->",
    "---",
    "a: b",
    "# H",
    "<pre>",
    "",
]


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.sampled_from(MARGINS), st.sampled_from(MARGINS), st.sampled_from(WORDS))))
def test_every_open_box_is_queued_or_named_whatever_lies_around_it(read, parts):
    lines = ["- [x] done", *map("".join, parts[:40])]
    tasks = read("\n".join(lines))
    boxes = {number for number, line in enumerate(lines, 1) if line.endswith("work")}
    assert boxes <= {*noted_lines(tasks), *(entry.line for entry in tasks.entries)}


def test_notes_past_the_cap_are_counted(read):
    notes = read("- [-] x\n" * 5000).notes
    assert len(notes) == 51
    assert re.search(r":51: 4,950 more .* lines 51, 52, .* up to 5000$", notes[-1])


def test_a_note_cannot_drive_the_terminal(read):
    assert "\\x1b[2J" in read("- [-] \x1b[2J").notes[0]


def test_a_list_with_no_box_is_not_taken_as_all_done(read):
    with pytest.raises(SetupError, match=r"(?s)no tasks.*TODO\.md:2: left out"):
        read("- Fix it\n☐ Test it\n")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + PLAN.replace("\n", "\r\n"),
        PLAN.replace("\n", "\r"),
        PLAN.replace("\n", " \n"),
        PLAN.replace("é", "e\u0301"),
    ],
    ids=["windows", "cr", "spaces", "decomposed"],
)
def test_a_checklist_gives_the_same_tasks_however_it_is_saved(read, saved):
    assert read(saved) == read(PLAN)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("- [ ] Café menu", "- [x] Café menu"),
        ("- [ ] Café menu", "- [/] Café menu"),
        ("- [ ] Café menu", "- [x] Café menu ✅ 2025-01-31"),
        ("- [ ] Nested", "- [-] Nested"),
        ("* [ ] Add", "* [X] Add"),
    ],
)
def test_ticking_a_box_changes_no_other_task(read, before, after):
    ticked, all_open = drafts(read(PLAN.replace(before, after))), drafts(read(PLAN))
    assert len(ticked) == len(all_open) - 1
    assert set(ticked) < set(all_open)


def test_ticking_the_box_of_a_heading_changes_no_task(read):
    assert drafts(read("## [ ] A\n- [ ] x")) == drafts(read("## [x] A\n- [ ] x"))


def test_repeats_are_numbered(read):
    assert [task_id for task_id, _ in drafts(read("- [ ] a\n- [x] a\n- [ ] a"))] == [
        "ica978112ca",
        "ica978112ca-3",
    ]


def test_former_ids_are_those_that_were_printed_and_a_box_not_seen_then_has_none(read):
    assert [entry.former_id for entry in read(PLAN).entries] == [*PRINTED_BEFORE, None]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        pytest.param("- [ ] a\n- [ ] b\n  \0", r"md:2: .*NUL.* line 3", id="nul"),
        pytest.param("- [ ] a\n- [ ] " + "b" * 100_001, r"md:2: .*limit of 100,000", id="long"),
        pytest.param("".join(f"{'  ' * n}- [ ] a\n" for n in range(500)), "md:51: nested", id="deep"),
        pytest.param("- [ ] a\n" + ">" * 100_000, "md:2: nested", id="quotations"),
        pytest.param("- " * 100_000 + "[ ] a", "md:1: nested", id="bullets"),
        pytest.param("- [ ] a\n" * 1_000_000, "limit of 200,000 lines", id="lines"),
        pytest.param(
            f"# {'h' * 90_000}\n" + "- [x] a\n" * 1000, r"md:\d+: with their headings", id="context"
        ),
        pytest.param(" " * (8 << 20) + "\n", "larger than the limit", id="large"),
    ],
)
def test_a_checklist_past_a_limit_is_refused_with_the_place(read, source, cause):
    with pytest.raises(TreadleError, match=cause):
        read(source)


def test_the_deepest_nesting_allowed_is_read_whole(read):
    assert len(context(read("".join(f"{'  ' * n}- [ ] a\n" for n in range(50))).entries[-1])) == 49


def test_json_lines_keep_their_ids_and_lines(read):
    lines = '\ufeff{"text": "B", "id": "b", "after": 1}\r\n\r\n{"text": "A", "id": 1}\r\n{"text": "a"}'
    entries = read(lines, "tasks.txt").entries
    assert [(entry.line, entry.draft.task_id, entry.draft.after, entry.former_id) for entry in entries] == [
        (1, "b", ("1",), None),
        (3, "1", (), None),
        (4, "ica978112ca", (), None),
    ]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (fields := {"priority": -2, "model": "m", "backend": "b", "labels": ["a=b"], "review": True}, fields),
        (dict.fromkeys(fields), {}),
        ({"priority": 2.0, "labels": "docs"}, {"priority": 2, "labels": ["docs"]}),
    ],
)
def test_json_lines_take_the_fields_of_a_task(read, given, expected):
    [entry] = read(json.dumps({"text": "x", "id": "a", **given}), "tasks.jsonl").entries
    assert vars(entry.draft) == vars(TaskAdd(text="x", task_id="a", **expected))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"text": "x", "id": "ok"}', "the id ok is taken, by line 1"),
        ('{"text": "x", "id": true}', "an id is text or a whole number"),
        ('{"text": "x", "id": "../up"}', "cannot be an id"),
        ('{"text": "x", "aftre": "ok"}', "unknown key 'aftre'"),
        ('{"text": "x", "text": "y"}', "'text' is there twice"),
        ('{"text": "x", "priority": "high"}', "whole number"),
        ('{"text": "x", "labels": {"team": "web"}}', "cannot be a label"),
        ('{"text": "x", "model": 4}', "cannot be a model"),
        ('{"text": "x", "review": 0}', "true or false"),
        ('{"text": " "}', "each line must be an object with a text"),
        ('{"text": "\\u0000"}', "NUL"),
        ('{"text": "\\ud800"}', "not UTF-8"),
        ('{"text": "x"', "Expecting"),
        pytest.param(f'{{"text": "{"x" * 100_001}"}}', "limit of 100,000", id="long"),
        pytest.param("[" * 100_000, "recursion", id="deep"),
    ],
)
def test_a_bad_json_line_is_named(read, line, cause):
    with pytest.raises(TreadleError, match=rf"tasks\.jsonl:2: .*{cause}"):
        read(f'{{"text": "Fine", "id": "ok"}}\n{line}\n', "tasks.jsonl")
