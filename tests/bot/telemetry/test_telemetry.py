import asyncio
import json
import os
import subprocess
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from prometheus_client.parser import text_string_to_metric_families

from agent.messages import Usage
from bot.config import Settings
from bot.telemetry import Telemetry

KNOWN = "an unremarkable value"
SHAPED = "gh" + "s_" + "a1B2" * 9
LINK_KEY = "q3Zk" + "Xw9bT_" * 5

# Logging is the whole process's, so it is tried in a process of its own.
PROGRAM = """
import logging, sys, threading, warnings, structlog
from bot.config import Settings
from bot.telemetry import Telemetry, configure_logging

form, known, shaped, key = sys.argv[1:]
configure_logging(Settings(slack_signing_secret=known, log_format=form, log_level="debug"))
structlog.contextvars.bind_contextvars(thread="T1", run="R1")
structlog.get_logger("bot.x").debug("ours", nested={"a": [known]}, token=key, sha="ab12" * 10)
logging.getLogger("library").warning("GET /s/%s.md and /receipts/enter?token=%s with %s", key, key, shaped)
logging.getLogger("library").info("a whole request")
logging.getLogger("LiteLLM").addHandler(logging.StreamHandler())
logging.getLogger("LiteLLM").error(known)
warnings.warn(known)
with Telemetry().span("off") as span:
    span.set(a=1)
assert not [name for name in sys.modules if name.startswith("opentelemetry")]
thread = threading.Thread(target=int, args=[known])
thread.start(), thread.join()
raise RuntimeError(shaped)
"""


@pytest.mark.parametrize("form", ["json", pytest.param("console", marks=pytest.mark.thorough)])
def test_no_log_line_or_traceback_holds_a_secret(form):
    command = [sys.executable, "-c", PROGRAM, form, KNOWN, SHAPED, LINK_KEY]
    output = subprocess.run(command, capture_output=True, text=True, env={"PATH": os.environ["PATH"]}).stderr
    for hidden in (KNOWN, SHAPED, LINK_KEY, "a whole request"):
        assert hidden not in output
    for shown in ("RuntimeError: [masked]", "ValueError", "GET /s/[masked]", "ab12" * 10):
        assert shown in output
    if form == "json":
        lines = [json.loads(line) for line in output.splitlines()]
        assert [line["logger"] for line in lines[:4]] == ["bot.x", "library", "LiteLLM", "py.warnings"]
        assert {(line["thread"], line["run"]) for line in lines[:4]} == {("T1", "R1")}


def samples(telemetry):
    families = text_string_to_metric_families(telemetry.render().decode())
    return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}


def test_metrics_give_cards_per_run_time_to_decision_and_cost():
    telemetry = Telemetry()
    with telemetry.active_run():
        assert samples(telemetry)["sayso_active_runs",] == 1
        telemetry.model_call(Usage(100, 20, cost_usd=0.25))
        telemetry.model_call(Usage(1, 1, cost_usd=None))
        telemetry.decision("approved", 12)
        telemetry.decision("expired", 86_400)
        telemetry.mutation("push", "succeeded")
        telemetry.run_ended("done", cards=2, steps=5)
    seen = samples(telemetry)
    assert (seen["sayso_active_runs",], seen["sayso_run_cards_sum",]) == (0, 2)
    assert (seen["sayso_decision_seconds_sum",], seen["sayso_model_cost_usd_total",]) == (12, 0.25)
    assert seen["sayso_model_tokens_total", "input"] == 101
    assert seen["sayso_mutations_total", "push", "succeeded"] == 1
    assert samples(Telemetry())["sayso_run_cards_sum",] == 0


def test_the_first_unknown_outcome_is_an_increase_that_an_alert_can_see():
    assert samples(Telemetry())["sayso_mutations_total", "push", "unknown"] == 0


def test_made_up_tool_names_cannot_grow_the_metrics_without_end():
    telemetry = Telemetry()
    for number in range(300):
        telemetry.tool_call(f"tool{number}", "failed")
    assert samples(telemetry)["sayso_tool_calls_total", "failed", "other"] == 200


async def test_spans_reach_a_collector_nested_and_masked(monkeypatch):
    received = []

    async def collect(request):
        received.append((request.path, await request.read()))
        return web.Response()

    async with RawTestServer(collect) as collector:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", str(collector.make_url("")))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        telemetry = Telemetry(Settings(slack_signing_secret=KNOWN))
        with telemetry.span("run", run="R1", repo=None) as run:
            with pytest.raises(RuntimeError), telemetry.span("tool call", name="bash", detail=f"a {KNOWN}"):
                raise RuntimeError(SHAPED)
            run.set(steps=3)
        for id in ("R1", "R2"):
            with telemetry.span("run", run=id):
                pass
        await asyncio.to_thread(telemetry.close)

    [(path, body)] = received
    tool, run, resumed, other = (
        ExportTraceServiceRequest.FromString(body).resource_spans[0].scope_spans[0].spans
    )
    assert (path, run.name, tool.parent_span_id) == ("/v1/traces", "run", run.span_id)
    assert [each.key for each in run.attributes] == ["run", "steps"]
    assert tool.trace_id == run.trace_id == resumed.trace_id != other.trace_id
    assert tool.status.message == "RuntimeError"
    assert KNOWN.encode() not in body
    assert SHAPED.encode() not in body
