"""Redacts a whole run: every line, with its requests, responses and unknown fields."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from replaykit.dialects import summarize
from replaykit.dialects.redaction.fields import redact_fields
from replaykit.dialects.redaction.responses import redact_response
from replaykit.transcript.bodies import response_chunks
from replaykit.transcript.records import COST_FIELDS, Call, Request, Run, RunStart
from replaykit.transcript.redaction import tool_data
from replaykit.transcript.redaction.redactor import Redactor
from replaykit.transcript.redaction.span_rules import RuleReader, RuleWriter, request_key


def redact_run(run: Run, redactor: Redactor) -> Run:
    return RunRedaction(run, redactor).result


def redact_runs(
    runs: Iterable[Run],
    patterns: Iterable[str],
    environment: Mapping[str, str],
    on_warning: Callable[[str], object],
) -> Iterator[Run]:
    """Redact credentials, those of the environment included. A clean run stays as it is."""
    redactor = Redactor(patterns, on_warning)
    redactor.learn_environment(environment)
    for run in runs:
        redaction = RunRedaction(run, redactor)
        yield redaction.result if redaction.changed_lines else run


def redact_start(start: RunStart, redactor: Redactor) -> RunStart:
    """Redact a run's first line. The redactor treats the upstreams alike in later requests."""
    upstreams = {name: redactor.upstream(url) for name, url in start.upstreams.items()}
    command = start.command and redactor.command(start.command)
    return replace(redact_fields(start, redactor), upstreams=upstreams, command=command)


class RunRedaction:
    """A redacted run, and what redaction changed in it."""

    def __init__(self, run: Run, redactor: Redactor) -> None:
        self._redactor = redactor
        self._reader, self._writer = RuleReader(run, redactor), RuleWriter()
        self.changed_lines: list[str] = []  # by `line_key`; text that requests repeat counts once
        for request in filter(None, (call.request for call in run.calls)):
            redactor.learn_request(request.url, request.headers)
        for request in filter(None, (call.request for call in run.calls if call.tool)):
            redactor.credentials.learn_found(tool_data.in_value([request.url, request.json]))
        for origin in _imported_origins(run):
            redactor.upstream(origin)
        start = redact_start(run.start, redactor)
        self._unknown_fields = dict(run.unknown_fields)
        self._finish_line("run", start != run.start)
        calls = list(map(self._call, run.calls))
        end = run.end and redact_fields(run.end, redactor)
        self._finish_line("end", end is not run.end)
        lines = {
            key: list(map(self._unknown_line, each)) for key, each in run.unknown_lines.items()
        }
        self.result = replace(
            run,
            start=start,
            calls=calls,
            end=end,
            unknown_fields=self._unknown_fields,
            unknown_lines=lines,
        )

    def _finish_line(self, key: str, is_changed: bool) -> None:
        """Redact a line's unknown fields, and note whether anything in the line changed."""
        unknown = self._unknown_fields.get(key)
        if (clean := self._redactor.value(unknown)) is not unknown:
            self._unknown_fields[key], is_changed = clean, True
        if is_changed:
            self.changed_lines.append(key)

    def _unknown_line(self, line: dict[str, Any]) -> dict[str, Any]:
        kept = {name: line[name] for name in ("type", "run") if name in line}
        content = {name: value for name, value in line.items() if name not in kept}
        if (clean := self._redactor.value(content)) is content:
            return line
        self.changed_lines.append("unknown")
        return {**kept, **clean}

    def _call(self, call: Call) -> Call:
        redactor = self._redactor
        clean = redact_fields(call, redactor)
        is_stale = is_changed = clean is not call
        if call.request:
            changes = len(self._reader.changed_parts)
            request, is_new = self._request(call.request)
            is_stale |= is_new
            is_changed |= (
                len(self._reader.changed_parts) > changes or request.headers != call.request.headers
            )
            clean = replace(clean, request=request)
        if call.response:
            headers = {
                name: redactor.header(name, text) for name, text in call.response.headers.items()
            }
            chunks = list(response_chunks(call.response))
            body = b"".join(data for _, data in chunks)
            before = replace(clean, response=replace(call.response, headers=headers))
            before = summarize(before, body) if is_stale else before
            after = redact_response(before, body, redactor, chunks)
            is_changed |= after.response != call.response
            stored = ("provider", *COST_FIELDS)
            kept = {name: getattr(clean, name) for name in stored}
            if call.request and f"//{call.provider}" in call.request.url:
                del kept["provider"]  # it is the host, which may have been redacted
            clean = replace(after, **kept)
        self._finish_line(str(call.seq), is_changed)
        return clean

    def _request(self, request: Request) -> tuple[Request, bool]:
        """Return the redacted request, and whether its URL or body differs."""
        request = self._reader.shared(request)
        original = request_key(request)
        clean = self._writer.store(self._reader.labelled(request), (original, request.variant))
        clean.headers = {
            name: self._redactor.header(name, text) for name, text in request.headers.items()
        }
        return clean, request_key(clean) != original


def _imported_origins(run: Run) -> Iterator[str]:
    """Yield the hosts of an imported run's requests, which its first line does not list."""
    urls = (call.request.url for call in run.calls if call.request and run.start.imported_from)
    for url in dict.fromkeys(urls):
        yield "/".join(url.partition("?")[0].split("/")[:3])
