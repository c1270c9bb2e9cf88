"""Compares two runs, or two folders of them."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from msgspec.structs import asdict

from replaykit.analysis.diff.changes import CallDifference, differences
from replaykit.analysis.diff.content import (
    UNMASKED,
    CallText,
    Masking,
    Part,
    apply_masks,
    call_texts,
)
from replaykit.analysis.diff.executions import ExecutionText, execution_texts, pair_executions
from replaykit.analysis.diff.gaps import opaque_call_gaps, opaque_calls, reading_gaps
from replaykit.analysis.diff.pairing import Pair, moved_inputs, pair_calls
from replaykit.analysis.diff.report import (
    CallExcerpt,
    Change,
    Diff,
    DiffStep,
    Divergence,
    FolderDiff,
    NamedDiff,
    PromptChange,
    ToolExcerpt,
)
from replaykit.analysis.diff.words import (
    ELLIPSIS,
    changed_middle,
    rough_change,
    without_numbers,
    word_changes,
)
from replaykit.analysis.summary import RunSummary, add_up, summarize_run
from replaykit.trace.model import Trace
from replaykit.transcript.records import Call

_BEHAVIOUR_KINDS = ("reply", "tool_call")
_STEP_KINDS = (*_BEHAVIOUR_KINDS, "tool_result", "input")
_RECORDED_KINDS = ("tool_result", "input", "history")  # which a rerun takes from the recording
_EXCERPT = 400
_DETAILED_STEPS = 100  # later ones get one changed stretch and no paths, which is far quicker
_RECURRING = 3  # this many inputs with the same edit mean a change to the prompt's template
_VARIANTS = 5  # changes listed for one part of the prompt; the last also covers the rest


class DiffSide(NamedTuple):
    """All that a diff needs of one run, so that only one trace need be in memory at a time."""

    summary: RunSummary
    calls: list[CallText]
    opaque_calls: list[Call]
    gaps: list[str]
    executions: list[ExecutionText]
    run_id: str
    rerun_of: dict[int, int]  # in a rerun, the recorded call behind each

    @classmethod
    def of(cls, trace: Trace) -> "DiffSide":
        gaps = list(reading_gaps(trace))
        return cls(
            summarize_run(trace),
            call_texts(trace),
            opaque_calls(trace),
            gaps,
            execution_texts(trace),
            trace.run.start.id,
            {call.seq: call.rerun_of for call in trace.run.calls if call.rerun_of},
        )


def diff_runs(a: DiffSide, b: DiffSide, masking: Masking = UNMASKED) -> Diff:
    """Compare two runs. Their calls are masked in place."""
    apply_masks([*a.calls, *b.calls], masking)
    turns_a, turns_b = ({call.call: call.turn for call in side.summary.calls} for side in (a, b))
    resent = _resent(a, b)
    pairs = resent or pair_calls(a.calls, b.calls)
    ignored = _RECORDED_KINDS if resent else ()
    moved = {} if resent else moved_inputs(pairs)
    found = [
        [one for one in _differences(left, right, moved) if one.kind not in ignored]
        if left and right
        else []
        for left, right in pairs
    ]
    prompts = _PromptChanges(found)
    steps, detailed = [], 0
    for (left, right), all_found in zip(pairs, found, strict=True):
        own = [one for one in all_found if not prompts.take(one, (left, right))]
        detailed += bool(own)
        steps.append(
            DiffStep(
                ("changed" if all_found else "same")
                if left and right
                else ("only_a" if left else "only_b"),
                left.seq if left else None,
                right.seq if right else None,
                _excerpt(left, turns_a, moved),
                _excerpt(right, turns_b, moved),
                [_change(one, detailed <= _DETAILED_STEPS) for one in own],
            )
        )
    behaviour = _first_divergence(
        steps, [[one for one in f if one.kind in _BEHAVIOUR_KINDS] for f in found]
    )
    unread = [f"{name} {gap}" for name, side in (("A", a), ("B", b)) for gap in side.gaps]
    executions = []
    if resent:
        if len(resent) < len(a.calls):
            unread.append(f"B answers only {len(resent):,} of A's {len(a.calls):,} model calls")
    elif a.executions and b.executions:
        masked = ([each.masked(masking.text) for each in side.executions] for side in (a, b))
        executions = pair_executions(*masked)
    elif a.executions or b.executions:  # its tools may have run unrecorded
        unread.append(f"{'B' if a.executions else 'A'} has no tool executions to compare")
    mask = masking.text if masking.names else None
    return Diff(
        a=a.summary,
        b=b.summary,
        same_behaviour=not (behaviour or unread or any(e.changes_behaviour for e in executions)),
        prompts_compared=all(call.setup is not None for call in (*a.calls, *b.calls)),
        masks=masking.names,
        first_divergence=_first_divergence(steps, found),
        first_behaviour_change=behaviour,
        prompt_changes=prompts.changes(),
        steps=sorted(steps, key=lambda step: not step.changes_decision) if resent else steps,
        gaps=unread
        if resent
        else [*unread, *opaque_call_gaps(a.opaque_calls, b.opaque_calls, mask)],
        rerun=bool(resent),
        executions=executions,
    )


def _differences(a: CallText, b: CallText, moved: dict[CallText, CallText]) -> list[CallDifference]:
    """An input that the other run got at another step is no change, unless it is the only one."""
    own = (replace(call, input=Part()) if call in moved else call for call in (a, b))
    return list(differences(*own)) or (list(differences(a, b)) if a in moved or b in moved else [])


def _resent(a: DiffSide, b: DiffSide) -> list[Pair]:
    """Pair each call of B with the one that it sent again, if B is a rerun of A."""
    if b.summary.labels.get("rerun_of") != a.run_id:
        return []
    recorded = {call.seq: call for call in a.calls}
    pairs: list[Pair] = [(recorded.get(b.rerun_of.get(call.seq, 0)), call) for call in b.calls]
    return pairs if all(left for left, _ in pairs) else []


def total_diffs(
    folders: tuple[str, str],
    pairs: list[NamedDiff],
    only_a: list[str],
    only_b: list[str],
    unreadable: Sequence[str] = (),
) -> FolderDiff:
    """Total the diffs of the files of two folders."""
    return FolderDiff(
        folder_a=folders[0],
        folder_b=folders[1],
        total_a=add_up([pair.diff.a for pair in pairs]).total,
        total_b=add_up([pair.diff.b for pair in pairs]).total,
        same_behaviour=not (only_a or only_b or unreadable)
        and all(pair.diff.same_behaviour for pair in pairs),
        only_a=only_a,
        only_b=only_b,
        pairs=pairs,
        unreadable=list(unreadable),
    )


def _change(found: CallDifference, detailed: bool = True) -> Change:
    a, b = found.a.text, found.b.text
    if found.kind in ("model", "tool_order") or (found.kind == "tool_call" and not found.subject):
        words = rough_change(a, b, whole=True)
    else:
        words = word_changes(a, b) if detailed else rough_change(a, b)
    return Change(found.kind, found.subject, found.where, words, found.values() if detailed else [])


def _cut(text: str) -> str:
    return text if len(text) <= _EXCERPT else text[: _EXCERPT - 1] + ELLIPSIS


def _excerpt(
    call: CallText | None, turns: dict[int, int | None], moved: dict[CallText, CallText]
) -> CallExcerpt | None:
    if call is None:
        return None
    tools = [
        ToolExcerpt(tool.name, _cut(tool.arguments), tool.result and _cut(tool.result))
        for tool in call.tools
    ]
    texts, other = (_cut(call.input.text), _cut(call.reply)), moved.get(call)
    return CallExcerpt(
        call.conversation, turns.get(call.seq), *texts, tools, other.seq if other else None
    )


def _first_divergence(
    steps: Sequence[DiffStep], found: Sequence[Sequence[CallDifference]]
) -> Divergence | None:
    for step, here in zip(steps, found, strict=True):
        side = step.a or step.b
        calls, turn = (step.call_a, step.call_b), side.turn if side else None
        if here:
            return Divergence(*calls, here[0].kind, here[0].where, here[0].subject, turn)
        if side and not (step.a and step.b):
            where = "tool_calls" if side.tool_calls else "text"
            return Divergence(*calls, "only_a" if step.a else "only_b", where, "", turn)
    return None


@dataclass
class _ChangeGroup:
    first: CallDifference
    edit: tuple[str, str]
    pairs: list[Pair] = field(default_factory=list)
    varies: bool = False


class _PromptChanges:
    """Groups the differences that repeat from call to call."""

    def __init__(self, found: Sequence[Sequence[CallDifference]]) -> None:
        self._edits: dict[tuple[str, str], tuple[str, str]] = {}
        self._groups: dict[Hashable, _ChangeGroup] = {}
        self._variants = Counter[Hashable]()
        self._inputs = Counter(
            self._edit(one) for here in found for one in here if one.kind == "input"
        )

    def _edit(self, found: CallDifference) -> tuple[str, str]:
        texts = found.a.text, found.b.text
        if texts not in self._edits:
            self._edits[texts] = changed_middle(*texts)
        return self._edits[texts]

    def take(self, found: CallDifference, pair: Pair) -> bool:
        """Keep the difference, unless it belongs to its step alone."""
        recurs = found.kind == "input" and self._inputs[self._edit(found)] >= _RECURRING
        if found.kind in _STEP_KINDS and not recurs:
            return False
        edit, topic = self._edit(found), found[:2]
        key: Hashable = (topic, edit if recurs else _group_key(found, edit))
        if key not in self._groups and not recurs:
            self._variants[topic] += 1
            if self._variants[topic] >= _VARIANTS:
                key = topic
        group = self._groups.setdefault(key, _ChangeGroup(found, edit))
        group.pairs.append(pair)
        group.varies |= edit != group.edit
        return True

    def changes(self) -> list[PromptChange]:
        return [
            PromptChange(
                **asdict(_change(group.first)),
                calls_a=[left.seq for left, _ in group.pairs if left],
                calls_b=[right.seq for _, right in group.pairs if right],
                varies=group.varies,
            )
            for group in self._groups.values()
        ]


def _group_key(found: CallDifference, edit: tuple[str, str]) -> Hashable:
    """Return a key that is equal for edits that differ only in numbers, such as timestamps."""
    if found.kind in ("tool_order", "history"):
        return None
    return tuple(without_numbers(f"{text[:100]} {text[-100:]}") for text in edit)
