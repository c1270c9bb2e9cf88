"""`replaykit.record` and `replaykit.replay`: the proxy around a block of Python."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from replaykit.api.advice import errors_with_arguments
from replaykit.api.block import Block
from replaykit.api.guards import run_limits
from replaykit.api.one_run import read_one_run
from replaykit.api.settings import Settings, Texts, load_settings
from replaykit.errors import ReplaykitError
from replaykit.pricing.prices import Prices
from replaykit.proxy.fail_fast import ThreadStopper
from replaykit.proxy.matching import MatchRules
from replaykit.proxy.session import Recording, Replaying
from replaykit.transcript.config import listed
from replaykit.transcript.messages import ToolCall
from replaykit.transcript.records import Run

if TYPE_CHECKING:  # analysis is imported on first use, since most tests only replay
    from replaykit.analysis.summary import RunSummary


class Proxy:
    """A running proxy. Its figures cover the calls made so far, and outlive the block."""

    def __init__(self, block: Block, transcript: Run | Path, prices: Prices) -> None:
        self._block, self._transcript, self._prices = block, transcript, prices
        self.url = block.url

    @property
    def summary(self) -> "RunSummary":
        """One run of `analyze --json`: cost, cache hit, loops and the rest."""
        from replaykit.analysis.summary import summarize_run
        from replaykit.trace.builder import build_trace

        return summarize_run(build_trace(self._block.run, self._prices))

    @property
    def tool_calls(self) -> list[ToolCall]:
        """The tools that the model called, in order. Each has a `name` and `arguments`."""
        from replaykit.trace.builder import build_trace

        return [use.call for use in build_trace(self._block.run).tool_uses]

    @property
    def masked(self) -> list[str]:
        """The differences that `mask` and `ignore` absorbed in a replay, one to a line."""
        return self._block.masked

    def check(
        self,
        *,
        require_tool: Texts = (),
        forbid_tool: Texts = (),
        same_tools: bool | None = None,
        same_arguments: bool | None = None,
        against: str | Path | Run | None = None,
        **budgets: object,
    ) -> None:
        """Raise AssertionError if the run so far breaks a rule, or cannot be judged by it.

        The rules are the flags of `replaykit check`, such as `max_cost=0.05` or `no_loops=True`.
        Without `against`, the same tools are those of the run that the transcript held before.
        """
        from replaykit.api.checking import live_failures, load_rules

        __tracebackhide__ = True  # pytest points at the caller
        tools = {"require_tool": require_tool, "forbid_tool": forbid_tool}
        same = {"same_tools": same_tools, "same_arguments": same_arguments}
        rules, run, baseline = load_rules(tools | same | budgets), self._block.run, None
        if against is not None:
            baseline = read_one_run(against, "last")
        elif rules.same:
            rules, baseline = rules._replace(tolerances={}), self._earlier_run(run)
        if failures := live_failures(run, baseline, rules, self._prices):
            raise AssertionError(failures)

    def _earlier_run(self, current: Run) -> Run | None:
        from replaykit.api.reading import read

        if isinstance(self._transcript, Run):
            return self._transcript
        stored = read(self._transcript) if self._transcript.exists() else []
        return next((run for run in reversed(stored) if run.start.id != current.start.id), None)


def match_rules(
    settings: Settings,
    ignore: Texts | None,
    mask: Texts | None,
    match: Literal["content", "order"] | None,
) -> MatchRules:
    """Combine options with pyproject.toml: lists add to its lists, and `match` replaces its own."""
    if match not in (None, "content", "order"):
        raise ReplaykitError(f"match takes 'content' or 'order', not {match!r}.")
    return MatchRules(
        ignore=listed(settings.ignore, ignore),
        mask=listed(settings.mask, mask),
        match=match or settings.match,
    )


@contextmanager
def record(
    path: str | Path,
    *,
    upstream: Texts = (),
    overwrite: bool = False,
    labels: Mapping[str, object] | None = None,
    split_by: str | None = None,
    redact: Texts = (),
    allow_host: Texts = (),
    intercept: Texts = (),
    prices: str | Path | None = None,
    max_cost: float | None = None,
    max_calls: int | None = None,
    stop_on_loop: bool | None = None,
    inject: Texts = (),
    view: bool | None = None,
) -> Iterator[Proxy]:
    """Record the block's model calls as a run in `path`.

    Raises ReplayError on leaving if a call bypassed the proxy, other than to an `allow_host`.
    It does so too if `max_cost`, `max_calls` or `stop_on_loop` refused a call.
    `intercept` names hosts whose traffic is recorded under their real URLs.
    With `overwrite` the run replaces the file, unless the block fails.
    `view` serves the run's page on loopback meanwhile, and prints its URL.
    """
    named = {name: str(value) for name, value in (labels or {}).items()}
    settings = load_settings()
    with errors_with_arguments():
        table = Prices.load(prices)
        limits = run_limits(settings, table, max_cost, max_calls, stop_on_loop)
    recording = Recording(
        path=path,
        overwrite=overwrite,
        labels=named,
        prices=table,
        limits=limits,
        split_by=split_by or settings.split_by,
    )
    yield from _run(
        Block(
            recording,
            None,
            settings,
            inject=inject,
            upstream=upstream,
            redact=redact,
            allow_host=allow_host,
            intercept=intercept,
            view=settings.view if view is None else view,
        ),
        Path(path).absolute(),
        table,
    )


@contextmanager
def replay(
    path: str | Path,
    *,
    run: int | Literal["last"] = "last",
    ignore: Texts = (),
    mask: Texts = (),
    match: Literal["content", "order"] | None = None,
    allow_unused: bool | None = None,
    run_tool: Texts = (),
    speed: float | None = None,
    redact: Texts = (),
    on_miss: Literal["fail", "record"] = "fail",
    out: str | Path | None = None,
    upstream: Texts = (),
    overwrite: bool = False,
    allow_host: Texts = (),
    offline: bool | None = None,
    intercept: Texts = (),
    prices: str | Path | None = None,
    max_cost: float | None = None,
    max_calls: int | None = None,
    stop_on_loop: bool | None = None,
    inject: Texts = (),
    fail_fast: bool | None = None,
) -> Iterator[Proxy]:
    """Answer the block's model calls from `path`.

    Raises ReplayError on leaving if a request had no recorded response, a recorded call went
    unused, or a call bypassed the proxy, other than to an `allow_host`.
    If `offline`, as it is for an intercepted run, so does any other connection.
    With `fail_fast` a miss interrupts the block, if it is in the main thread and not on Windows.
    With `on_miss="record"` new requests go live, and the whole run is recorded in `out`,
    with any further hosts to `intercept`.
    """
    if (on_miss, out is None) not in (("fail", True), ("record", False)):
        raise ReplaykitError("on_miss must be 'fail', or 'record' together with `out`.")
    if speed and not speed > 0:
        raise ReplaykitError(f"speed must be above 0, not {speed}. Leave it out for no delays.")
    settings = load_settings()
    with errors_with_arguments():
        recorded = read_one_run(path, run)
        rules = match_rules(settings, ignore, mask, match)
        table = Prices.load(prices)
        limits = run_limits(settings, table, max_cost, max_calls, stop_on_loop)
    fork = None
    if out is not None:
        fork = Recording(
            path=out, overwrite=overwrite, labels=recorded.labels, prices=table, limits=limits
        )
    stopper = ThreadStopper()
    stops = not fork and (settings.fail_fast if fail_fast is None else fail_fast)
    yield from _run(
        Block(
            fork,
            Replaying(
                run=recorded,
                rules=rules,
                speed=speed,
                on_miss=stopper.stop,
                run_tools=listed(settings.run_tool, run_tool),
            ),
            settings,
            inject=inject,
            upstream=upstream if fork else (),
            redact=redact,
            allow_host=allow_host,
            offline=offline,
            intercept=intercept,
            allow_unused=settings.allow_unused if allow_unused is None else allow_unused,
        ),
        recorded,
        table,
        stopper if stops else None,
    )


def _run(
    block: Block, transcript: Run | Path, prices: Prices, stopper: ThreadStopper | None = None
) -> Iterator[Proxy]:
    try:
        with stopper or nullcontext():
            yield Proxy(block, transcript, prices)
    except BaseException as error:
        block.close(error)
        raise
    block.close(None)
