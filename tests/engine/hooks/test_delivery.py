"""`api.deliver` tells a hook's failure from its answer."""

from support.engines import engine_in, hook
from treadle import Event, Verdict, event, skip


@event("parcel.check", result=Verdict)
class Check(Event[Verdict]):
    pass


@event("parcel.sent")
class Sent(Event[None]):
    pass


def broken():
    async def breaks(api, e, next):
        raise ConnectionError("away")

    return breaks


async def denies(api, e, next):
    return Verdict(deny="No.")


def hears(name, heard):
    async def hear(api, e, next):
        heard.append(name)

    return hook(Sent, name)(hear)


async def test_a_failure_still_denies_and_names_its_hook(tmp_path):
    async with engine_in(tmp_path, hook(Check, "reviewer")(broken())) as engine:
        delivery = await engine.api.deliver(Check())
    assert not delivery.result.allows
    assert [(f.plugin, f.hook, f.error) for f in delivery.failures] == [
        ("reviewer", "breaks", "ConnectionError: away")
    ]


async def test_a_denial_is_no_failure(tmp_path):
    async with engine_in(tmp_path, hook(Check)(denies)) as engine:
        delivery = await engine.api.deliver(Check())
    assert (delivery.result.deny, delivery.failures) == ("No.", [])


async def test_what_a_catch_handler_makes_up_for_is_no_failure(tmp_path):
    plugins = hook(Sent, "skipped", catch=skip)(broken()), hook(Sent, "uncaught", catch=broken())(broken())
    async with engine_in(tmp_path, *plugins) as engine:
        delivery = await engine.api.deliver(Sent())
    assert [failure.plugin for failure in delivery.failures] == ["uncaught"]


async def test_a_notice_can_go_to_some_of_its_listeners_alone(tmp_path):
    heard = []
    async with engine_in(tmp_path, *(hears(name, heard) for name in "abc")) as engine:
        assert (engine.api.listeners(Sent), engine.api.listeners(Check)) == ([*"abc"], [])
        await engine.api.deliver(Sent(), only={"c", "a"})
    assert heard == ["a", "c"]
