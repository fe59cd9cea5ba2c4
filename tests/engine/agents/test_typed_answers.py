"""`spawn(output=...)`."""

from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from support.engines import hook
from treadle import SpawnError, Stop
from treadle.testing import Say


class Review(BaseModel):
    score: int
    notes: list[str] = []


@dataclass
class Point:
    x: int


def saying(*answers, read=None):
    def script(prompt):
        for answer in answers:
            text = yield Say(answer)
            if read is not None:
                read.append(text)

    return script


@pytest.mark.parametrize(
    ("output", "answer", "expected"),
    [
        (Review, '{"score": 3}', Review(score=3)),
        (Review, 'Here [1] it is:\n{"score": 3, "notes": ["a"]}\n', Review(score=3, notes=["a"])),
        (Review, '```json\n{"score": 1}\n```\nOr:\n```json\r\n{"score": 3}\r\n```\nBye.', Review(score=3)),
        (Review, '{"score": 3, "notes": ["\\n```\\n1\\n```"]}', Review(score=3, notes=["\n```\n1\n```"])),
        (Point, '{"x": 1}', Point(1)),
        (list[int], "[1, 2]", [1, 2]),
        (list[int], "```json\n[1, 2]\n```\nSee [1]", [1, 2]),
        (bool, "false", False),
    ],
)
async def test_the_answer_is_validated(treadle, output, answer, expected):
    await treadle.start()
    done = await treadle.run(saying(answer), output=output)
    assert (done.outcome, done.output, done.answer) == ("done", expected, answer)


async def test_a_sentence_that_happens_to_end_in_json_is_no_answer(treadle):
    await treadle.start()
    done = await treadle.run(saying(*["Do not merge: on bad input it returns []"] * 4), output=list[str])
    assert (done.outcome, done.output) == ("bad_output", None)


async def test_the_model_is_told_the_schema(treadle):
    await treadle.start()
    await treadle.run(saying('{"score": 3}'), output=Review)
    assert '"required": ["score"]' in treadle.briefings[0].system_prompt


async def test_the_model_reads_what_was_wrong_and_answers_again(treadle):
    read = []
    await treadle.start()
    done = await treadle.run(saying('{"score": "high"}', '{"score": 9}', read=read), output=Review)
    assert "score: Input should be a valid integer" in read[0]
    assert done.output == Review(score=9)


async def test_an_answer_that_never_fits_is_no_success(treadle):
    await treadle.start()
    done = await treadle.run(saying(*["Looks fine."] * 9), output=Review)
    assert (done.outcome, done.output, len(treadle.records("turn.step"))) == ("bad_output", None, 4)


async def test_a_turn_that_fails_has_no_output(treadle):
    @hook("agent.stop")
    async def fail(api, e, next):
        return Stop(outcome="rejected")

    await treadle.start(fail)
    assert (await treadle.run(saying('{"score": 3}'), output=Review)).output is None


@pytest.mark.parametrize("output", [Exception, Review(score=1), "Review"])
async def test_what_is_no_type_for_json_stops_the_spawn(treadle, output):
    await treadle.start()
    with pytest.raises(SpawnError, match="output must be a type"):
        await treadle.run(output=output)
