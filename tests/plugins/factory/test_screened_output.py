"""Output that is cut and then shown to a later agent passes `model.read` while it is still whole."""

from dataclasses import replace

from support import factory_agent
from treadle import on
from treadle.testing import Call
from treadle_plugins import Brakes


class Redactor:
    @on("model.read")
    async def mask(self, api, e, next):
        return await next(replace(e, text=e.text.replace("front-back", "[redacted]")))


def fails_with_the_secret_across_a_cut_at(size):
    return f"printf 'front-%s%0{size - 4}d' b\\ack 0; exit 1"


async def test_of_a_set_up_that_fails(shop):
    shop.add(t="touch broken")
    setup = [f"! test -e broken || {{ {fails_with_the_secret_across_a_cut_at(8000)}; }}"]
    await shop.drain(factory_agent.work, Redactor(), setup=setup)
    assert "000" in (prompt := shop.prompts("t")[1])
    assert "back000" not in prompt


async def test_of_a_call_that_keeps_failing(shop):
    def script(prompt):
        for _ in range(3):
            yield Call("Bash", command=fails_with_the_secret_across_a_cut_at(1000 - len("\nExit code 1")))

    shop.add(t="Work.")
    await shop.drain(script, Redactor(), Brakes())
    assert "000" in (prompt := shop.prompts("t")[1])
    assert "back000" not in prompt
