from dataclasses import dataclass

import pytest

from support.engines import hook
from support.faulty import emit, faulty, kinds, raises
from treadle import SetupError, Stop, event


@dataclass(frozen=True)
class Shown:
    text: str = "the secret"

    @property
    def allows(self):
        return self.text == "the secret"


@event(
    "page.show",
    result=Shown,
    on_failure=lambda failure: Shown(f"withheld by {failure.plugin}"),
    veto=True,
    refusals=(PermissionError,),
)
class Show: ...


async def raises_after_next(api, e, next):
    await next(e)
    raise ValueError("late")


@pytest.mark.parametrize("fn", [raises, raises_after_next])
async def test_a_declared_result_stands_in_for_a_hook_that_failed(tmp_path, fn):
    assert await emit(tmp_path, Show(), faulty(fn, Show)) == Shown("withheld by faulty")


async def test_a_declared_veto_cannot_be_overruled(tmp_path):
    @hook(Show)
    async def overrules(api, e, next):
        return Shown()

    assert await emit(tmp_path, Show(), overrules) == Shown("withheld by overrules")


async def test_a_declared_refusal_reaches_the_emitter_and_is_no_failure(tmp_path):
    @hook(Show)
    async def refuses(api, e, next):
        raise PermissionError("no")

    with pytest.raises(PermissionError):
        await emit(tmp_path, Show(), refuses)
    assert kinds(tmp_path) == []


async def test_any_event_whose_result_is_a_stop_fails_as_hook_failed(tmp_path):
    ends = event("shift.end", result=Stop)(type("Ends", (), {}))
    assert (await emit(tmp_path, ends(), faulty(raises, ends))).outcome == "hook_failed"


@pytest.mark.parametrize(
    ("options", "message"),
    [({"on_failure": str}, "needs a result"), ({"result": dict, "veto": True}, "`allows`")],
)
def test_a_declaration_that_cannot_hold_is_refused(options, message):
    with pytest.raises(SetupError, match=message):
        event("bad.one", **options)(type("Bad", (), {}))
