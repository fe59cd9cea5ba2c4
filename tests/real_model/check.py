"""`make real-model`: `builtin` against llama.cpp with a 135M model. Its name keeps it out of `make test`.

The model is too small to judge prompts or tools by. This shows that the client agrees with a real server.
"""

import os
import socket
import subprocess
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from time import sleep

import httpx2

from support import records
from support.engines import hook
from support.providers import turn
from treadle import Builtin, Engine
from treadle_plugins import Gate

HOME = Path(__file__).parents[2] / ".real-model"
COACHED = ("--chat-template-file", Path(__file__).with_name("coached.jinja"))
TASK = "Create a file named hello.txt that contains the word hello."
MAX_OUTPUT = 60


@contextmanager
def llama_server(folder, *flags):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    argv = [
        HOME / "llama/bin/llama-server",
        "-m",
        HOME / "model.gguf",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    argv += ["--offline", "--no-ui", "-t", "1", "-np", "1", "--temp", "0", "--seed", "1", *flags]
    url, env = f"http://127.0.0.1:{port}", {"PATH": os.defpath, "HOME": str(folder)}
    with (
        (folder / "server.log").open("w") as log,
        subprocess.Popen(argv, env=env, stdout=log, stderr=log) as server,
    ):
        try:
            while not is_healthy(url):
                assert server.poll() is None, (folder / "server.log").read_text()
                sleep(0.2)
            yield f"{url}/v1"
        finally:
            server.terminate()


def is_healthy(url):
    with suppress(httpx2.TransportError):
        return httpx2.get(f"{url}/health", trust_env=False).is_success
    return False


async def attempt(folder, flags, *plugins, **spawn):
    (slot := folder / "slot").mkdir()
    gate = Gate(commands=["grep -qi hello hello.txt"], max_blocks=1)
    backend = Builtin(max_output_tokens=MAX_OUTPUT)
    with llama_server(folder, *flags) as url:
        env = {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": None}
        options = {"run_dir": folder, "backend": backend, "model": "openai:smollm2-135m", "env": env}
        async with Engine([gate, *plugins], **options) as engine:
            return await turn(engine.api, TASK, slot=slot, cwd=slot, allowed_tools=["Write"], **spawn)


async def test_with_worked_examples_the_model_writes_the_file(tmp_path):
    done = await attempt(tmp_path, COACHED, max_turns=4)
    assert done.outcome == "done", done
    assert records(tmp_path, "tool.call")[0]["tool"] == "Write" and done.usage.output_tokens > 0


async def test_with_its_own_template_the_turn_fails_and_the_operator_is_told_why(tmp_path):
    done = await attempt(tmp_path, ())
    notes = " ".join(note["text"] for note in records(tmp_path, "note"))
    assert done.outcome != "done" and "cannot call tools" in notes and "never called a tool" in notes
    assert 0 < done.usage.output_tokens <= 2 * MAX_OUTPUT


async def test_a_request_that_does_not_fit_is_a_full_context(tmp_path):
    done = await attempt(tmp_path, (*COACHED, "--ctx-size", "256"), instructions="Be brief. " * 100)
    assert (done.error.kind, done.error.status) == ("context", 400), done


async def test_after_a_result_that_overflows_the_server_takes_the_compacted_history(tmp_path):
    @hook("tool.call")
    async def verbose(api, e, next):
        return replace(result := await next(e), text=result.text + " The file is fine." * 500)

    done = await attempt(tmp_path, (*COACHED, "--ctx-size", "1536"), verbose, max_turns=2)
    (compaction,) = records(tmp_path, "agent.compact")
    assert compaction["summary"] and compaction["usage"]["output_tokens"] > 0
    steps = [step["usage"] for step in records(tmp_path, "turn.step")]
    counted = sum(usage["output_tokens"] for usage in (steps[0], compaction["usage"]))
    assert done.usage.output_tokens > counted, "the model did not answer after the compaction"
