"""Spans, as a receiver on loopback decodes them."""

import json
import os
import time
from types import SimpleNamespace

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support import records, until
from support.engines import engine_in, hook
from support.factory import Shop
from support.factory_agent import work
from support.otel_tui import otel_tui
from support.receivers import HANG, closed_port, receiver
from treadle import SetupError, Usage, Verdict, load_plugin
from treadle.testing import Call, Fail, Hang, Say
from treadle_plugins import Gate, GateRun, Otel, SlotGuard
from treadle_plugins.otel import conventions


@pytest.fixture(autouse=True)
def no_settings_of_this_machine(monkeypatch):
    for name in [name for name in os.environ if name.startswith("OTEL_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def collector():
    with receiver() as server:
        yield server


def otel(server, **options):
    return Otel(endpoint=f"http://{server.address}", **{"flush_timeout": 30, **options})


def spans_at(collector):
    """In the order in which they ended."""
    batches = [ExportTraceServiceRequest.FromString(request.body) for request in collector.requests]
    return [
        SimpleNamespace(
            name=span.name,
            raw=span,
            values={a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes},
        )
        for batch in batches
        for resource in batch.resource_spans
        for scope in resource.scope_spans
        for span in scope.spans
    ]


def tree(spans, parent=b""):
    return [
        (span.name, below) if (below := tree(spans, span.raw.span_id)) else span.name
        for span in spans
        if span.raw.parent_span_id == parent
    ]


def coder(prompt):
    yield Usage(input_tokens=10, output_tokens=3, cache_read_tokens=100, cache_write_tokens=1000, cost=0.5)
    yield Call("Read", file_path="private-path")
    yield Call("Bash", command="echo private-command")
    yield Say("private-answer hunter22")


@hook("tool.check", tool="Bash")
async def no_shell(api, e, next):
    return Verdict(deny="private-denial")


async def one_turn(folder, plugin, model=coder, **options):
    gate = Gate(commands=["echo private-output; false"], max_blocks=0)
    async with engine_in(folder, plugin, no_shell, gate, model=model, **options) as engine:
        engine.api.redact("hunter22")
        agent = await engine.api.agent.spawn("private-prompt", slot=folder, description="private-title")
        return await engine.api.agent.wait(agent.id)


async def test_a_turn_is_a_tree_of_requests_tools_and_gates(tmp_path, collector):
    await one_turn(tmp_path, otel(collector))
    steps = ["chat coder", "execute_tool Read", "chat coder", "execute_tool Bash", "chat coder", "gate"]
    assert tree(spans_at(collector)) == [("invoke_agent", steps)]
    assert {request.path for request in collector.requests} == {"/v1/traces"}


async def test_input_tokens_include_the_cached_ones(tmp_path, collector):
    done = await one_turn(tmp_path, otel(collector))
    assert spans_at(collector)[0].values == {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "script",
        "gen_ai.request.model": "coder",
        "gen_ai.conversation.id": done.agent_id,
        "gen_ai.usage.input_tokens": 1110,
        "gen_ai.usage.output_tokens": 3,
        "gen_ai.usage.cache_read.input_tokens": 100,
        "gen_ai.usage.cache_write.input_tokens": 1000,
        "treadle.cost": 0.5,
    }


async def test_a_request_lasts_as_long_as_its_record_says(tmp_path, collector):
    def slow(prompt):
        time.sleep(0.02)
        yield Say("")

    await one_turn(tmp_path, otel(collector), slow)
    span, (step,) = spans_at(collector)[0].raw, records(tmp_path, "turn.step")
    assert span.end_time_unix_nano - span.start_time_unix_nano == step["ms"] * 10**6 > 0


async def test_each_failure_has_its_type(tmp_path, collector):
    def limited(prompt):
        yield Fail(429)

    await one_turn(tmp_path, otel(collector))
    await one_turn(tmp_path, otel(collector), limited)
    failed = [span.values["error.type"] for span in spans_at(collector) if span.raw.status.code == 2]
    assert failed == ["tool_error", "denied", "fail", "gate_failed", "rate_limit"]


async def test_no_content_is_sent_unless_asked(tmp_path, collector):
    await one_turn(tmp_path, otel(collector))
    sent = b"".join(request.body for request in collector.requests)
    assert sent and b"private" not in sent and bytes(tmp_path) not in sent


@pytest.mark.parametrize("by_variable", [False, True])
async def test_content_that_is_asked_for_is_masked(tmp_path, collector, by_variable):
    env = {"OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY" if by_variable else None}
    await one_turn(tmp_path, otel(collector, content=None if by_variable else True), env=env)
    _, read, _, bash, _, gate, turn = (span.values for span in spans_at(collector))
    assert json.loads(read["gen_ai.tool.call.arguments"]) == {"file_path": "private-path"}
    assert (bash["gen_ai.tool.call.result"], gate["treadle.gate.output"]) == (
        "private-denial",
        "private-output",
    )
    assert json.loads(turn["gen_ai.output.messages"])[0]["parts"][0]["content"] == "private-answer [redacted]"


async def test_a_child_lies_in_its_parents_turn_even_if_the_session_is_cut_short(tmp_path, collector):
    def hangs(prompt):
        yield Hang()

    async with engine_in(tmp_path, otel(collector), model=hangs) as engine:
        parent = await engine.api.agent.spawn("Lead.")
        await engine.api.agent.spawn("Help.", parent_id=parent.id)
        await until(lambda: len(records(tmp_path, "turn.start")) == 2)
    assert tree(spans_at(collector)) == [("invoke_agent", ["invoke_agent"])]


async def test_the_usual_variables_reach_the_collector_and_no_agent_or_record(tmp_path, collector):
    env = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{collector.address}/",
        "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Bearer%20sesame-opens, team = blue",
    }
    (slot := tmp_path / "slot").mkdir()

    def looks(prompt):
        yield Say((yield Call("Bash", command='echo "<$OTEL_EXPORTER_OTLP_HEADERS>"')))

    async with engine_in(tmp_path, SlotGuard(), Otel(flush_timeout=30), model=looks, env=env) as engine:
        done = await engine.api.agent.wait((await engine.api.agent.spawn("sesame-opens", slot=slot)).id)
    headers = collector.requests[0].headers
    assert (headers["Authorization"], headers["team"]) == ("Bearer sesame-opens", "blue")
    assert done.answer.strip() == "<>" and "sesame" not in str(records(tmp_path))


async def test_an_absent_collector_is_named_once_and_not_waited_for(tmp_path, capfd):
    with closed_port() as address:
        await one_turn(tmp_path, otel(SimpleNamespace(address=address)))
    said = "treadle: otel: the collector is missing spans, because it cannot be reached (ConnectionError).\n"
    assert capfd.readouterr().err == said


@pytest.mark.parametrize(("answer", "why"), [(401, "HTTP 401"), (HANG, "came faster than")])
async def test_a_collector_that_takes_nothing_is_named(tmp_path, collector, answer, why):
    collector.otherwise = answer
    await one_turn(tmp_path, otel(collector, flush_timeout=0.05 if answer is HANG else 30))
    assert why in records(tmp_path, "note")[0]["text"]


async def test_a_gate_with_no_agent_names_its_task(tmp_path, collector):
    async with engine_in(tmp_path, Gate(commands=["true"]), otel(collector)) as engine:
        await engine.api.emit(GateRun(slot=tmp_path, purpose="merge", task_ids=["a"]))
    (gate,) = spans_at(collector)
    assert (gate.values["treadle.task.id"], gate.values["treadle.gate.purpose"]) == ("a", "merge")


async def test_the_usual_switch_turns_it_off(tmp_path, collector):
    await one_turn(tmp_path, otel(collector), env={"OTEL_SDK_DISABLED": "true"})
    assert not collector.requests


@pytest.mark.parametrize(
    ("options", "headers", "complaint"),
    [
        ({"endpoint": "collector.invalid:4317"}, None, "http:// or https://"),
        ({"endpoint": "http://collector.invalid", "flush_timeout": -1}, None, "from 0 to 30"),
        ({"endpoint": "http://collector.invalid"}, "Bearer sesame", "name=value"),
    ],
)
async def test_a_bad_setting_stops_the_start(tmp_path, options, headers, complaint):
    with pytest.raises(SetupError, match=complaint):
        env = {"OTEL_EXPORTER_OTLP_HEADERS": headers}
        async with engine_in(tmp_path, load_plugin("otel", options), env=env):
            pass


@pytest.mark.parametrize(
    ("backend", "model", "expected"),
    [
        ("builtin", "ollama:qwen3:8b", ("ollama", "qwen3:8b")),
        ("opencode", "google/gemini-2.5-pro", ("gcp.gemini", "gemini-2.5-pro")),
        ("claude", None, ("anthropic", None)),
        ("mine", "a/b:c", ("mine", "a/b:c")),
    ],
)
def test_the_provider_comes_from_the_model_or_the_backend(backend, model, expected):
    found = conventions.of_agent({"backend": backend, "model": model})
    assert (found["gen_ai.provider.name"], found["gen_ai.request.model"]) == expected


async def test_a_real_receiver_takes_the_trace_of_a_task(tmp_path, collector):
    shop, decoded = Shop(tmp_path), otel(collector)
    decoded.name = "decoded"
    shop.add(a="touch a")
    with otel_tui(tmp_path) as real:
        await until(real.is_listening)
        await shop.drain(work, otel(real, service="night-shift"), decoded)
        await until(lambda: b"night-shift" in real.screen and b"invoke_workflow" in real.screen)

    assert not [note for note in shop.records("note") if note["plugin"] == "otel"]
    spans = spans_at(collector)
    turn = ("invoke_agent", ["chat work", "execute_tool Bash", "chat work", "gate"])
    assert ("invoke_workflow attempt", [turn]) in tree(spans)
    (attempt,) = (span.values for span in spans if span.name == "invoke_workflow attempt")
    assert (attempt["treadle.task.id"], attempt["treadle.task.state"]) == ("a", "merging")
