import base64
import csv
import json

import pyarrow.parquet as pq
import pytest
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replaykit.api.exporting import export_runs
from replaykit.errors import ReplaykitError
from replaykit.pricing.prices import Prices
from replaykit.trace.builder import build_trace
from replaykit.transcript.records import Usage
from replaykit.transcript.writer import write_runs
from tests.formats import logs
from tests.formats.logs import SAMPLES, read, write
from tests.formats.test_every_format import expected, gist
from tests.render.command import cli
from tests.support import chat_response, make_run


def export(runs, to, out):
    export_runs(runs, to, out, Prices())
    return out


@pytest.mark.parametrize("to", ["atif", "otlp", "expanded"])
@pytest.mark.parametrize("name", SAMPLES)
def test_an_export_reads_back_as_the_same_run(tmp_path, name, to):
    [run] = read(write(tmp_path / "log", SAMPLES[name]()))

    [copy] = read(export([run], to, tmp_path / "out.json"))

    assert (gist(copy), copy.passed) == (expected(), run.passed)
    assert run.labels.items() <= copy.labels.items()
    if run.calls[0].usage:
        assert [call.usage for call in copy.calls] == [call.usage for call in run.calls]


@pytest.mark.parametrize("to", ["atif", "otlp"])
def test_every_count_survives(tmp_path, to):
    run = make_run([({"messages": [{"role": "user", "content": "Hi"}]}, chat_response("ok"))])
    run.calls[0].usage = Usage(100, 40, 30, 20, 50, 10, 9, 8, 7, 6)

    [copy] = read(export([run], to, tmp_path / "out.json"))

    assert copy.calls[0].usage == run.calls[0].usage


@pytest.mark.parametrize("to", ["atif", "otlp"])
def test_conversations_stay_apart(tmp_path, to):
    asked = [{"messages": [{"role": "user", "content": text}]} for text in ("one", "two")]
    run = make_run([(body, chat_response("ok")) for body in asked])

    [copy] = read(export([run], to, tmp_path / "out.json"))

    assert [step.conversation for step in build_trace(copy).model_calls] == [1, 2]


def test_har_keeps_the_traffic_and_the_runs(tmp_path):
    [run] = read(write(tmp_path / "log", logs.har()))

    copies = read(export([run, run], "har", tmp_path / "out.har"))

    assert [copy.calls for copy in copies] == [run.calls] * 2


def test_otlp_passes_opentelemetrys_own_parser(tmp_path):
    [run] = read(write(tmp_path / "log", logs.claude_code()))
    document = json.loads(export([run, run], "otlp", tmp_path / "out.json").read_bytes())
    for resource in document["resourceSpans"]:  # OTLP's one departure from protobuf's JSON
        for span in resource["scopeSpans"][0]["spans"]:
            for key in span.keys() & {"traceId", "spanId", "parentSpanId"}:
                span[key] = base64.b64encode(bytes.fromhex(span[key])).decode()

    request = ParseDict(document, ExportTraceServiceRequest())

    first, second = (resource.scope_spans[0].spans for resource in request.resource_spans)
    assert [(s.name, len(s.trace_id), len(s.span_id)) for s in first] == [
        ("invoke_agent", 16, 8),
        ("chat claude-haiku-4-5", 16, 8),
        ("execute_tool lookup", 16, 8),
        ("chat claude-haiku-4-5", 16, 8),
    ]
    assert first[1].end_time_unix_nano - first[1].start_time_unix_nano == 10**9
    assert first[0].trace_id != second[0].trace_id


def test_tables_have_a_row_for_each_call_and_leave_the_unknown_empty(tmp_path):
    runs = read(write(tmp_path / "a", logs.reasonix())) + read(write(tmp_path / "b", logs.codex()))
    runs[0].labels["task"] = "=1+1"

    with export(runs, "csv", tmp_path / "out.csv").open() as file:
        rows = list(csv.DictReader(file))
    typed = pq.read_table(export(runs, "parquet", tmp_path / "out.parquet")).to_pylist()

    shown = ("task", "call", "input_tokens", "cache_write_tokens", "cost_usd", "tools")
    assert [rows[0][name] for name in shown] == ["'=1+1", "1", "100", "", "0.25", "lookup"]
    assert [typed[0][name] for name in shown] == ["=1+1", 1, 100, None, 0.25, "lookup"]
    assert (len(rows), len(typed), list(rows[0])) == (4, 4, list(typed[0]))
    assert typed[2]["cost_usd"] == pytest.approx((36 * 1.25 + 64 * 0.125 + 10 * 10) / 1e6)


def test_several_runs_as_atif_need_a_folder_or_lines(tmp_path):
    runs = read(write(tmp_path / "log", logs.reasonix() * 2))

    assert len(list(export(runs, "atif", tmp_path / "folder").iterdir())) == 2
    assert len(read(export(runs, "atif", tmp_path / "out.jsonl"))) == 2
    with pytest.raises(ReplaykitError, match="Give a folder"):
        export(runs, "atif", tmp_path / "out.json")


def test_an_expanded_transcript_can_be_edited_and_packed_again(tmp_path):
    expanded, packed = tmp_path / "expanded.jsonl", tmp_path / "packed.jsonl"
    cli("export", write(tmp_path / "log", logs.har()), "--to", "Expanded", "--out", expanded)
    expanded.write_text(expanded.read_text().replace("Where is A17?", "Hello", 1))
    expanded.write_text(expanded.read_text().replace('\\"On its way.', '\\"Lost.'))

    assert cli("import", expanded, "--out", packed).returncode == 0

    first, second = read(packed)[0].calls
    asked = [call.request.json["messages"][0]["content"] for call in (first, second)]
    assert (asked, second.text) == (["Hello", "Where is A17?"], "Lost.")


@pytest.mark.parametrize(
    ("to", "out", "message"),
    [
        ("har", "old.har", "kept no HTTP traffic"),
        ("csv", "log", "is being read"),
        ("csv", "linked", "is being read"),
        ("csv", "run.jsonl", "is a transcript"),
    ],
)
def test_a_refused_export_loses_nothing(tmp_path, to, out, message):
    log = write(tmp_path / "log", logs.codex())
    (tmp_path / "old.har").write_text("old")
    (tmp_path / "linked").hardlink_to(log)
    write_runs(tmp_path / "run.jsonl", read(log))
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    result = cli("export", log, "--to", to, "--out", tmp_path / out)

    assert (result.returncode, message in result.stderr) == (2, True)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("kind", ["log", "run.jsonl"])
@pytest.mark.parametrize(
    "command",
    [
        "analyze F --md F",
        "analyze F --csv F",
        "bench report F --html F",
        "diff F F --html F",
        "view F --out F",
        "load --out F",
    ],
)
def test_no_report_replaces_runs(tmp_path, command, kind):
    write_runs(tmp_path / "run.jsonl", read(write(tmp_path / "log", logs.codex())))
    path = tmp_path / kind
    before = path.read_bytes()

    result = cli(*(path if word == "F" else word for word in command.split()))

    assert (result.returncode, path.read_bytes()) == (2, before)
    assert "would be lost" in result.stderr


@pytest.mark.parametrize("flag", ["--md", "--csv", "--html"])
def test_a_report_replaces_an_earlier_one(tmp_path, flag):
    command = ["bench", "report", write(tmp_path / "log", logs.codex()), flag, tmp_path / "report"]

    assert [cli(*command).returncode for _ in range(2)] == [0, 0]


@pytest.mark.parametrize("command", ["import --overwrite", "export --to expanded"])
def test_a_damaged_copy_replaces_no_transcript(tmp_path, command):
    path, copy = tmp_path / "run.jsonl", tmp_path / "edit.jsonl"
    write_runs(path, read(write(tmp_path / "log", logs.codex())))
    before = path.read_bytes()
    copy.write_bytes(before.replace(b'"seq":2', b'"seq"2'))

    result = cli(*command.split(), copy, "--out", path)

    assert (result.returncode, path.read_bytes()) == (2, before)
    assert "edit.jsonl:3" in result.stderr and "is unchanged" in result.stderr


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    out = tmp_path / "calls.csv"
    out.touch(0o600)
    before = out.stat().st_mode

    export(read(write(tmp_path / "log", logs.codex())), "csv", out)

    assert out.stat().st_mode == before and out.stat().st_size


def test_import_makes_no_file_named_like_standard_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    result = cli("import", write(tmp_path / "log", logs.codex()), "--out", "-")

    assert (result.returncode, (tmp_path / "-").exists()) == (2, False)


def test_view_replaces_its_own_page_unasked_but_no_other(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    log, page = write(tmp_path / "index.jsonl", logs.codex()), tmp_path / "index.html"
    assert [cli("view", log).returncode for _ in range(2)] == [0, 0]
    page.write_bytes(b"<h1>Mine</h1>")

    result = cli("view", log)

    assert (result.returncode, page.read_bytes()) == (2, b"<h1>Mine</h1>")
    assert "Give --out FILE" in result.stderr


def test_import_redacts_the_secrets_of_its_environment(tmp_path):
    secret, out = "q8Zr4Tn1Vb7Xc2Lm9Kp3Ws6Yd0Hf5Gj", tmp_path / "out.jsonl"
    messages = [
        {"role": "user", "content": f"Use {secret}"},
        {"role": "assistant", "content": "ok"},
    ]

    cli("import", write(tmp_path / "log", [messages]), "--out", out, env={"MY_TOKEN": secret})

    assert read(out)[0].calls[0].new_messages[0].text == "Use [REDACTED]"


def test_an_otlp_span_that_failed_has_an_error_type(tmp_path):
    [run] = read(write(tmp_path / "log", logs.claude_code()))
    run.end.error = "out of steps"

    document = json.loads(export([run], "otlp", tmp_path / "out.json").read_bytes())

    spans = document["resourceSpans"][0]["scopeSpans"][0]["spans"]
    typed = [any(each["key"] == "error.type" for each in span["attributes"]) for span in spans]
    assert typed == ["status" in span for span in spans] == [True, False, False, False]
