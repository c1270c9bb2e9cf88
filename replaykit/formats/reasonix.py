"""Reasonix transcripts, and the results.json that its benchmark writes beside them."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from replaykit.dialects import openai_shared
from replaykit.dialects.base import tool_call
from replaykit.dialects.fields import Json, amount, count, keyword, label, obj, objects, string
from replaykit.formats.builder import RunBuilder, moment
from replaykit.formats.log import Log, records_beside
from replaykit.transcript.files import open_input
from replaykit.transcript.records import Message, Run, ToolResult, Usage, sum_known

RESULTS_NAME = "results.json"

_DIALECT = "openai-chat"


def recognises(record: Json) -> bool:
    return record.get("role") == "_meta" or {"ts", "turn", "role"} <= record.keys()


def recognises_results(record: Json) -> bool:
    return any({"taskId", "mode", "pass"} <= row.keys() for row in objects(record.get("results")))


def read(log: Log) -> Iterator[Run]:
    results = _results_in(Path(log.name).with_name(RESULTS_NAME))
    for run in _runs(log):
        _judge(run, results.get(_file_name(run.labels), {}))
        yield run


def _runs(log: Log) -> Iterator[Run]:
    run, meta, error = RunBuilder(_DIALECT), Json(), None
    for record in log:
        record["role"] = keyword(record.get("role"))
        if record["role"] == "_meta":
            if run or meta:
                yield run.finish(_labels(meta), error=error)
            meta, error = obj(record.get("meta")), None
            run = RunBuilder(_DIALECT, moment(meta.get("startedAt")))
        elif record["role"] in ("user", "assistant_final", "tool", "error"):
            _add(run, record, label(record.get("model"), meta.get("model")))
            error = label(record.get("error")) if record["role"] == "error" else None
    yield run.finish(_labels(meta), error=error)


def _labels(meta: Json) -> Json:
    return {"task": meta.get("task"), "arm": meta.get("mode"), "repeat": meta.get("repeat")}


def _add(run: RunBuilder, record: Json, model: str | None) -> None:
    text, at = string(record.get("content")), moment(record.get("ts"))
    if record["role"] == "user":
        run.message(Message("user", text), at)
    elif record["role"] == "tool":
        asked = tool_call(None, record.get("tool"), record.get("args"))
        if asker := next((call for call in reversed(run.calls) if call.is_model_call), None):
            asker.tool_calls += (asked,)
        run.message(Message("tool", tool_results=(ToolResult(None, text, asked.name),)), at)
    elif record["role"] == "error":
        run.call(ended=at, model=model, provider_error=label(record.get("error"), text, "error"))
    else:
        run.call(
            ended=at,
            provider="deepseek",
            model=model,
            usage=openai_shared.usage(obj(record.get("usage"))),
            cost_usd=amount(record.get("cost")),
            prefix_hash=label(record.get("prefixHash")),
            text=text or None,
        )


def _judge(run: Run, row: Json) -> bool:
    """Give the run the row's verdict if the row is about it: files keep earlier attempts too."""
    usages = [call.usage for call in run.calls if call.usage]
    tokens = (
        sum_known(usage.input_tokens for usage in usages) or 0,
        sum_known(usage.output_tokens for usage in usages) or 0,
    )
    if run.end is None or tokens != (row.get("promptTokens"), row.get("completionTokens")):
        return False
    run.end.passed = row.get("pass") is True
    return True


def _file_name(labels: Json) -> str:
    return f"{labels.get('task')}.{labels.get('arm')}.r{labels.get('repeat')}.jsonl"


def _rows(results: Json) -> dict[str, Json]:
    """Return each row with its labels, by the name of its transcript."""
    repeats = Counter[tuple[str, str]]()
    rows = {}
    for row in objects(results.get("results")):
        task, arm = string(row.get("taskId")), string(row.get("mode"))
        repeats[task, arm] += 1
        labels = {"task": task, "arm": arm, "repeat": repeats[task, arm]}
        rows[_file_name(labels)] = row | {"labels": labels}
    return rows


def _results_in(path: Path) -> dict[str, Json]:
    results: Json = next(records_beside(path), {})
    return _rows(results) if recognises_results(results) else {}


def transcripts_of(results: Path) -> set[Path]:
    """Return the files whose runs a results file sums up."""
    return {results.parent / name for name in _results_in(results)}


def read_results(log: Log) -> Iterator[Run]:
    """Yield a run for each row: from its transcript where that lies beside it, else its totals."""
    beside = {path.name: path for path in Path(log.name).parent.glob("*.jsonl")}
    bare = 0
    for results in log:
        for name, row in _rows(results).items():
            run = _transcript_run(beside[name], row, log) if name in beside else None
            bare += run is None
            yield run or _totals_run(row, label(obj(results.get("meta")).get("model")))
    if bare:
        log.warn(
            f"{bare} of these runs have no transcript beside this file, so only their totals are"
            " known and their calls are not counted"
        )


def _transcript_run(path: Path, row: Json, results: Log) -> Run | None:
    with open_input(path) as file:
        judged = [run for run in _runs(Log(file, results.report)) if _judge(run, row)]
    return judged[-1] if judged else None


def _totals_run(row: Json, model: str | None) -> Run:
    prompt, hit = count(row.get("promptTokens")), amount(row.get("cacheHitRatio"))
    cached = None if prompt is None or hit is None else round(prompt * min(hit, 1))
    run = RunBuilder()
    run.call(
        dialect=None,
        provider="deepseek",
        model=model,
        usage=Usage(prompt, cached, output_tokens=count(row.get("completionTokens"))),
        cost_usd=amount(row.get("costUsd")),
    )
    stated = {"user_turns": amount(row.get("turns")), "tool_calls": amount(row.get("toolCalls"))}
    return run.finish(
        row["labels"],
        passed=row.get("pass") is True,
        metrics={name: value for name, value in stated.items() if value is not None},
    )
