"""The record that a message has reached the model."""

from support import records
from support.engines import hook, one_turn
from treadle.testing import Call, Fail, Say


@hook("tool.call")
async def steer(api, e, next):
    await api.session.send(e.agent_id, "Mind the gap.")
    return await next(e)


async def test_a_message_is_read_once_when_the_model_has_answered_it(tmp_path):
    def script(prompt):
        yield Say((yield Call("Glob", pattern="none")))

    await one_turn(tmp_path, steer, model=script)
    log = [
        r["check"] for r in records(tmp_path) if r["check"].startswith(("session.", "turn.step", "tool.r"))
    ]
    assert log == ["turn.step", "session.send", "tool.result", "session.read", "turn.step"]


async def test_a_message_whose_request_failed_is_not_recorded_as_read(tmp_path):
    def script(prompt):
        yield Call("Glob", pattern="none")
        yield Fail(401)

    await one_turn(tmp_path, steer, model=script)
    assert records(tmp_path, "session.send") and not records(tmp_path, "session.read")
