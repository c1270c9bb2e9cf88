"""What differs between two paired calls."""

from collections.abc import Callable, Hashable, Iterator
from operator import attrgetter
from typing import NamedTuple

from replaykit.analysis.diff.content import Content, Part, Tool, Topic
from replaykit.analysis.diff.report import Kind
from replaykit.analysis.diff.sequences import align
from replaykit.dialects import without_cache_markers
from replaykit.transcript.jsonpath import JsonPath, first_difference, format_path
from replaykit.transcript.values import loads

_NOTHING = Part()
TOOL_KEYS: list[Callable[[Tool], Hashable]] = [attrgetter("name", "arguments"), attrgetter("name")]


class Found(NamedTuple):
    """A difference whose words have not been worked out yet."""

    kind: Kind
    subject: str
    a: Part
    b: Part
    path: JsonPath = ()  # where the parts have no sources

    @property
    def where(self) -> str:
        for (path, a), (_, b) in zip(self.a.sources, self.b.sources, strict=False):
            if found := first_difference(without_cache_markers(a), without_cache_markers(b), path):
                return format_path(found.path)
        shared = min(len(self.a.sources), len(self.b.sources))
        extra = [*self.a.sources[shared:], *self.b.sources[shared:]]
        return format_path(extra[0][0] if extra else self.path)


def differences(a: Content, b: Content) -> Iterator[Found]:
    """Yield in the order of cause and effect. What only one run recorded is not compared."""
    if a.model and b.model and a.model != b.model:
        yield Found("model", "", Part(a.model), Part(b.model), ("model",))
    if a.setup is not None and b.setup is not None:
        yield from setup_differences(a.setup, b.setup)
        yield from _history(a, b)
    if a.input.text != b.input.text and a.latest_input.text != b.latest_input.text:
        yield Found("input", "", a.input, b.input, ("new_messages",))
    if a.reply != b.reply:
        yield Found("reply", "", Part(a.reply), Part(b.reply), ("text",))
    if a.tools != b.tools:
        yield from _tools(a, b)


def setup_differences(a: dict[Topic, Part], b: dict[Topic, Part]) -> Iterator[Found]:
    for topic in a | b:
        left, right = a.get(topic, _NOTHING), b.get(topic, _NOTHING)
        if left.text != right.text:
            yield Found(*topic, left, right)
    order_a, order_b = (
        [topic[1] for topic in one if topic[0] == "tools" and topic in other]
        for one, other in ((a, b), (b, a))
    )
    if order_a != order_b:
        path = a["tools", order_a[0]].sources[0][0][:-1]
        yield Found("tool_order", "", Part(", ".join(order_a)), Part(", ".join(order_b)), path)


def _history(a: Content, b: Content) -> Iterator[Found]:
    """A run that left its history alone is taken to hold what the other one replaced."""
    rewrite = b.rewrite or a.rewrite
    if rewrite:
        left, right = (call.rewrite.after if call.rewrite else rewrite.before for call in (a, b))
        if left != right:
            yield Found("history", "", Part(left), Part(right), rewrite.path)


def _tools(a: Content, b: Content) -> Iterator[Found]:
    results = []
    for index, (left, right) in enumerate(align(a.tools, b.tools, TOOL_KEYS)):
        path: JsonPath = ("tool_calls", index)
        if not (left and right and left.name == right.name):
            yield Found("tool_call", "", Part(_signature(left)), Part(_signature(right)), path)
            continue
        if left.arguments != right.arguments:
            inner = (*path, "arguments", *_argument_path(left.arguments, right.arguments))
            yield Found("tool_call", left.name, Part(left.arguments), Part(right.arguments), inner)
        if left.result is not None and right.result is not None and left.result != right.result:
            texts = Part(left.result), Part(right.result)
            results.append(Found("tool_result", left.name, *texts, (*path, "result")))
    yield from results


def _signature(tool: Tool | None) -> str:
    return f"{tool.name}({tool.arguments})" if tool else ""


def _argument_path(a: str, b: str) -> JsonPath:
    try:
        found = first_difference(loads(a), loads(b))
    except ValueError:
        return ()
    return found.path if found else ()
