"""The scripted Responses API, read by OpenAI's own client with its validation on."""

import pytest
from openai import AsyncOpenAI

from treadle import Usage
from treadle.backends.scripted.script import Player
from treadle.backends.scripted.stub import responses
from treadle.backends.scripted.stub.server import serve
from treadle.testing import Call, Say


@pytest.mark.parametrize("streamed", [True, False])
async def test_a_call_and_its_result_make_the_round_trip(streamed, tmp_path):
    def script(prompt):
        yield Usage(input_tokens=10, cache_read_tokens=5, output_tokens=3)
        yield Say((yield Call("Bash", command=prompt)))

    async def ask(items):
        if not streamed:
            return await client.responses.create(model="loom", input=items)
        async with client.responses.stream(model="loom", input=items) as stream:
            return await stream.get_final_response()

    async with (
        serve(Player(script, tmp_path), responses) as url,
        AsyncOpenAI(api_key="dummy", base_url=f"{url}/v1", _strict_response_validation=True) as client,
    ):
        history = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "ls"}]
        first = await ask(history)
        (call,) = first.output
        history += [
            {"type": "function_call", "call_id": call.call_id, "name": "Bash", "arguments": call.arguments},
            {"type": "function_call_output", "call_id": call.call_id, "output": "a.txt"},
        ]
        second = await ask(history)

    assert (call.name, call.arguments, second.output_text) == ("Bash", '{"command":"ls"}', "a.txt")
    assert (first.usage.input_tokens, first.usage.input_tokens_details.cached_tokens) == (15, 5)
