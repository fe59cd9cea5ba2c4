"""What the factory does about each kind of a provider's error."""

from types import SimpleNamespace

import pytest

from treadle import TurnComplete, TurnError
from treadle.testing import Fail, Refuse
from treadle_plugins.factory.tasks import happenings as h
from treadle_plugins.factory.worker.endings import of_turn


@pytest.mark.parametrize(
    ("kind", "own_model", "ending", "reason"),
    [
        ("context", None, h.Failed, "ended"),
        ("rate_limit", None, h.Interrupted, "rate-limit"),
        ("auth", None, h.Interrupted, "auth"),
        ("model", None, h.Interrupted, "model"),
        ("model", "openai:typo", h.Stuck, "backend-error"),
        ("refusal", None, h.Stuck, "refusal"),
        ("crash", None, h.Errored, "backend-error"),
    ],
)
def test_each_kind_has_its_ending(kind, own_model, ending, reason):
    attempt = SimpleNamespace(job="job", task=SimpleNamespace(model=own_model))
    turn = TurnComplete(agent_id="a", outcome="error", error=TurnError(kind=kind))
    found = of_turn(attempt, None, turn, on_default_backend=True)
    assert (type(found), found.reason.kind) == (ending, reason)


async def test_a_refusal_parks_its_task_and_a_missing_model_pauses_the_loop_each_after_one_request(shop):
    shop.add(a="a", b="b", c="c")
    moves = [Refuse("That would hurt the sheep."), Fail(404, "no such model")]

    def script(prompt):
        yield moves.pop(0) if moves else Fail(401)

    tasks = await shop.drain(script, slots=1)

    assert [task["state"] for task in tasks.values()] == ["parked", "queued", "queued"]
    assert "That would hurt the sheep." in tasks["a"]["reason"]
    assert "the model cannot be used: HTTP 404: no such model" in tasks["b"]["reason"]
    assert (tasks["b"]["attempts"], len(shop.records("turn.complete"))) == (0, 2)
