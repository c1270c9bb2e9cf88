"""Runs an agent on one task behind the proxy, and checks the result."""

import os
import shutil
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from replaykit.analysis.live_loops import LiveLoops
from replaykit.bench.checks import TaskChecker, read_reported
from replaykit.bench.commands import resolve_paths
from replaykit.bench.faults import is_agent_failure, provider_error
from replaykit.bench.loading import LoadedSuite
from replaykit.bench.plan import ExperimentOptions, Job
from replaykit.bench.processes import StoppedError, run_command
from replaykit.bench.trials import LARGEST_METRIC
from replaykit.bench.workspace import Workspace, inherited_environment, overlay, workspace
from replaykit.errors import ReplaykitError
from replaykit.pricing.prices import Prices
from replaykit.proxy.limits import Budget, RunLimits
from replaykit.proxy.matching import MatchRules
from replaykit.proxy.session import Recording, Replaying, Session, open_proxy
from replaykit.transcript.config import listed
from replaykit.transcript.records import Call, Run, RunEnd
from replaykit.transcript.redaction.redactor import Redactor

_EVERY_TOOL = ("*",)  # a check looks at what the tools did to a fresh workspace


class StateDirs(NamedTuple):
    """Where a run's state folder comes from, and where it goes if the run ends well."""

    before: str | Path | None
    after: Path | None


class AttemptResult(NamedTuple):
    end: RunEnd
    details: Sequence[str] = ()  # for --verbose: why it failed, and the agent's stderr


@dataclass(frozen=True)
class AgentRunner:
    suite: LoadedSuite
    options: ExperimentOptions
    prices: Prices
    stop: threading.Event
    budget: Budget
    on_call: Callable[[Call], object]

    def record(self, job: Job, path: Path, states: StateDirs, earlier: Run | None) -> AttemptResult:
        """Add a run to the transcript. Responses that an `earlier` attempt paid for are reused."""
        calls: list[Call] = []

        def on_call(call: Call) -> None:
            calls.append(call)
            self.on_call(call)

        recording = Recording(
            path=path,
            labels=job.labels,
            command=listed(self.suite.arms[job.arm].command or []),
            prices=self.prices,
            on_call=on_call,
            limits=RunLimits(
                self.budget,
                self.options.max_calls,
                LiveLoops() if self.options.stop_on_loop else None,
            ),
        )
        replaying = None
        if earlier and (paid := [call for call in earlier.calls if not call.failed]):
            # By content, since order proves nothing; at the recorded pace, so latency stays true.
            rules = replace(self._rules, match="content")
            replaying = Replaying(
                run=replace(earlier, calls=paid), rules=rules, speed=1, run_tools=_EVERY_TOOL
            )
        with open_proxy(
            record=recording,
            replay=replaying,
            upstreams=self.options.upstreams,
            stand_in=self.options.dry,
            redact=self.options.redact,
        ) as proxy:
            proxy.end = RunEnd("", error="interrupted")
            outcome = self._attempt(job, proxy, states, lambda failure: _outage(calls, failure))
            proxy.end = outcome.end
        if proxy.recorder and proxy.recorder.lost:
            raise ReplaykitError(f"{path} could not be written in full. Check the disk.")
        return outcome

    def replay(self, job: Job, run: Run, states: StateDirs) -> AttemptResult:
        with open_proxy(
            replay=Replaying(run=run, rules=self._rules, run_tools=_EVERY_TOOL),
            redact=self.options.redact,
        ) as proxy:
            return self._attempt(job, proxy, states, lambda failure: _replay_error(proxy, failure))

    @property
    def _rules(self) -> MatchRules:
        rules = self.suite.replay
        return MatchRules(mask=listed(rules.mask), ignore=listed(rules.ignore), match=rules.match)

    def _attempt(
        self,
        job: Job,
        proxy: Session,
        states: StateDirs,
        find_error: Callable[[str | None], str | None],
    ) -> AttemptResult:
        arm, end, details = self.suite.arms[job.arm], RunEnd(""), []
        try:
            with workspace(self.suite, job.task, job.labels.get("model")) as space:
                state, metrics = space.root / "state", space.root / "metrics.json"
                overlay(space.work, None, arm.files)
                overlay(state, states.before, {})
                checker = TaskChecker(space, self.stop)
                env = proxy.agent_environment(_environment(job, space, arm.env))
                command = space.expand_command(arm.command or [])
                finished = run_command(
                    resolve_paths(command, Path(self.suite.folder), space.work),
                    folder=space.work,
                    env=env | {"REPLAYKIT_STATE": str(state), "REPLAYKIT_METRICS": str(metrics)},
                    stdin=space.task.prompt,
                    timeout=space.task.timeout,
                    stop=self.stop,
                )
                end.exit_code, end.end_ms = finished.status, finished.elapsed_ms
                details = [f"stderr: {line}" for line in finished.stderr.splitlines()[-20:]]
                failure = finished.failure(space.task.timeout)
                if proxy.guard and (stop := proxy.guard.stop):
                    if stop.limit == "max-cost":  # the experiment's limit, and no fault of this run
                        raise StoppedError
                    raise ReplaykitError(f"the agent was stopped: {stop.reason}")
                if cause := find_error(failure) or (failure and f"the agent {failure}"):
                    raise ReplaykitError(cause)
                reported = _read_metrics(metrics)
                passed, criteria, reasons = checker.check(finished.stdout)
                if states.after:
                    shutil.rmtree(states.after, ignore_errors=True)
                    overlay(states.after, state if state.is_dir() else None, {})
                end.passed, end.criteria, end.metrics = passed, criteria, reported
                details = reasons + details
        except (ReplaykitError, OSError) as error:
            end.error = str(error)
        task = self.suite.tasks[job.task]
        if is_agent_failure(end.error) and (task.check or task.criteria):
            end.passed = False
        redactor = Redactor(self.options.redact)
        redactor.learn_environment(os.environ | arm.env)
        end.error = end.error and redactor.text(end.error)
        return AttemptResult(end, [redactor.text(line) for line in details])


def _environment(job: Job, space: Workspace, own: dict[str, str]) -> dict[str, str]:
    env = inherited_environment() | {name: space.expand(value) for name, value in own.items()}
    env.setdefault("PYTHONUTF8", "1")  # the prompt and the answer are UTF-8 on any system
    for label in ("model", "user_model"):
        if label in job.labels:
            env[f"REPLAYKIT_{label.upper()}"] = job.labels[label]
    env["REPLAYKIT_TASK_FILE"] = space.write_task_file(
        space.root,
        arm=job.arm,
        repeat=job.repeat,
        iteration=job.iteration,
        seed=job.seed,
        dry="dry" in job.labels,
    )
    return env


def _read_metrics(path: Path) -> dict[str, float]:
    reported = read_reported(path, dict[str, float | bool | None], "REPLAYKIT_METRICS")
    known = {name: float(value) for name, value in reported.items() if value is not None}
    return {name: value for name, value in known.items() if abs(value) < LARGEST_METRIC}


def _outage(calls: list[Call], failure: str | None) -> str | None:
    error = provider_error(calls)
    return f"{error}\nThen the agent {failure}" if error and failure else error


def _replay_error(proxy: Session, failure: str | None) -> str | None:
    replayer = proxy.replayer
    if replayer and replayer.misses:
        miss = replayer.misses[0]
        advice = "If this may vary, add it to the suite's [replay] `mask` or `ignore`."
        return "\n".join([f"request {miss.request} was not recorded.", *miss.lines(), advice])
    if failure:
        return f"unlike in the recording, the agent {failure}"
    if replayer and replayer.unused:
        return f"the agent did not make {len(replayer.unused)} of the recorded calls"
    return None
