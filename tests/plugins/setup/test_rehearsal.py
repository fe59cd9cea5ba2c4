"""`treadle doctor --run`."""

import pytest

from treadle_plugins.setup.checkup import examine


def configure(person, gate, factory=""):
    person.write({"app.txt": "committed\n", "agent.py": "def work(prompt):\n    yield from ()\n"})
    person.commit()
    settings = f"[plugins.gate]\ncommands = [{gate!r}]\n[plugins.factory]\n{factory}"
    person.write({"treadle.toml": f'model = "script:agent.py:work"\n{settings}'})


async def about_the_slot(person, run=True):
    *_, last = (finding for finding in await examine(person.project, run=run) if finding.topic == "slot")
    return last.status, last.text


async def test_without_the_flag_it_says_that_nothing_was_run(person):
    configure(person, "false")
    status, text = await about_the_slot(person, run=False)
    assert status == "note" and "have not been run" in text and "doctor --run" in text


async def test_it_runs_set_up_and_the_gate_on_what_is_committed(person):
    configure(person, "grep committed made", 'setup = ["cp app.txt made"]')
    person.write({"app.txt": "edited\n"})
    assert (await about_the_slot(person))[0] == "ok"


async def test_it_leaves_no_slot_ref_queue_or_log(person):
    configure(person, "mkdir .venv", 'keep = [".venv"]')
    await about_the_slot(person)
    assert not [*(person.home / ".local/state/treadle/slots").iterdir()]
    assert person.run("git", "for-each-ref", "refs/treadle") == ""
    assert not [*person.project.glob(".git/treadle"), *person.project.glob(".treadle/log.jsonl")]


def test_a_red_gate_is_exit_code_2_with_its_output_line_by_line(person):
    configure(person, "seq 2; exit 3")
    told = person.treadle("doctor", "--run", code=2)
    assert "ended with exit code 3" in told and {"1", "2"} <= set(map(str.strip, told.splitlines()))


async def test_a_set_up_that_fails_is_named(person):
    configure(person, "true", 'setup = ["touch ~/.tool"]')
    status, text = await about_the_slot(person)
    assert status == "FAIL" and "The setup command `touch ~/.tool`" in text and "`writable`" in text


async def test_the_gate_cannot_read_the_checkout_as_in_the_loop(person):
    configure(person, f"grep committed {person.project}/app.txt")
    status, text = await about_the_slot(person)
    assert status == "FAIL" and "cannot read the checkout's tracked files" in text


async def test_a_copied_secret_is_masked_in_what_it_shows(person):
    configure(person, "cat .env; false", 'copy = [".env"]')
    person.write({".env": "API_KEY=dummy-value-for-the-api\n"})
    assert "API_KEY=[removed secret: API_KEY]" in (await about_the_slot(person))[1]


@pytest.mark.parametrize(
    ("gate", "factory", "said"),
    [("false", "allow_red = true", "It fails"), ("no-such-tool", "", "not been run")],
)
async def test_it_adds_no_failure_where_one_is_allowed_or_named_already(person, gate, factory, said):
    configure(person, gate, factory)
    status, text = await about_the_slot(person)
    assert status == "note" and said in text
