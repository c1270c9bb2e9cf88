"""Rewrites requests so that noise, such as a clock or an order, no longer changes the prefix."""

import dataclasses
import re
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from replaykit.analysis.cache.items import read_message
from replaykit.dialects.caching import canonical, without_cache_markers
from replaykit.dialects.editing import with_functions
from replaykit.trace.model import ModelCall, Trace
from replaykit.trace.pool import MessagePool, PooledRequest
from replaykit.transcript import volatile
from replaykit.transcript.shared import Item, SharedList
from replaykit.transcript.values import digest, dumps

# These two are slow to compile, so that waits until they are used.
_TIMES = "|".join([*volatile.DATES, volatile.CLOCK_TIME, volatile.UNIX_TIME])
_NOISE = f"(?i){volatile.UUID}|{volatile.BILLING_HASH}|{volatile.LOOSE_TIME}|{volatile.RANDOM_ID}"
_WORD = re.compile(r"[^\W\d]+")
_ESCAPE = re.compile(r"\\+[nrt]")


def stable_trace(trace: Trace) -> Trace:
    """Return the run with stable requests and its recorded usage; itself if it is stable."""
    requests = dict(_stable_requests(trace.model_calls))
    if all(_parts(request) == _parts(call.request) for call, request in requests.items()):
        return trace
    copies: dict[ModelCall | None, ModelCall] = {}
    for call in trace.model_calls:
        request, record = requests.get(call), call.record
        if request:
            record = replace(record, prefix_hash=digest(_parts(request)[:2]).hex())
        parent = copies.get(call.parent)
        copies[call] = dataclasses.replace(call, record=record, request=request, parent=parent)
    return dataclasses.replace(trace, model_calls=list(copies.values()))


def _parts(request: PooledRequest | None) -> tuple[object, ...]:
    assert request
    system = b"".join(item.id for item in request.system_items)
    return request.tools.ids.hex(), system.hex(), request.messages.chunks


def _stable_requests(calls: Sequence[ModelCall]) -> Iterator[tuple[ModelCall, PooledRequest]]:
    """Yield each kept request, with every part that differs only by noise as it was first sent.

    Across conversations only times count as noise, since an id may name the customer.
    """
    first: dict[Hashable, Any] = {}
    done: dict[ModelCall | None, PooledRequest] = {}
    heads = [_parts(call.request) for call in calls if call.request]
    system_varies, tools_vary = (len({head[part] for head in heads}) > 1 for part in (1, 0))
    for call in calls:
        if (request := call.request) is None:
            continue
        pool = request.pool
        system, tools = [*request.system_items], request.tools
        for place, item in enumerate(request.system_items if system_varies else ()):
            item = first.setdefault((pool, place, pool.cached(_without_times)(item)), item)
            key = (pool, place, call.conversation, pool.cached(_without_noise)(item))
            system[place] = first.setdefault(key, item)
        if tools_vary and (pool, tools.ids) not in first:
            in_order = [with_functions(tool, _sorted) for tool in request.tools]
            as_set = frozenset(digest(_bare(tool), sort_keys=True) for tool in in_order)
            first[pool, tools.ids] = first.setdefault((pool, as_set), tools)
        messages, before = request.messages, done.get(call.parent)
        if before and before.pool is pool and call.link in ("reply", "extends"):
            messages = _as_sent_before(pool, before.messages, messages)
        paths = [path for path, _ in request.system]
        done[call] = replace(
            request,
            tools=first.get((pool, tools.ids), tools),
            system=[(path, item.value) for path, item in zip(paths, system, strict=True)],
            system_items=system,
            messages=messages,
        )
        yield call, done[call]


def _as_sent_before(pool: MessagePool, before: SharedList, now: SharedList) -> SharedList:
    exact, loose = pool.cached(read_message), pool.cached(_without_noise)
    pieces: list[Item | SharedList] = []
    start = 0
    for place in before.changed_places(now):
        old, new = before.item(place), now.item(place)
        if exact(old).key == exact(new).key:
            continue  # only a cache marker moved
        if loose(old) != loose(new) or _call_ids(pool, old) != _call_ids(pool, new):
            break  # the prefix ends here anyway, and later messages may have shifted
        pieces += [now[start:place], Item.of(exact(old).value) if exact(old).markers else old]
        start = place + 1
    return SharedList.join([*pieces, now[start:]]) if pieces else now


def _call_ids(pool: MessagePool, item: Item) -> list[str | None]:
    message = pool.message(item)
    return [*(call.id for call in message.tool_calls), *(r.call_id for r in message.tool_results)]


def _sorted(functions: list[Any]) -> list[Any]:
    return sorted(functions, key=lambda function: digest(function, sort_keys=True))


def _bare(value: Any) -> Any:
    return canonical(without_cache_markers(value))


def _without_times(_: MessagePool, item: Item) -> bytes:
    return digest(re.sub(_TIMES, "", _ESCAPE.sub(" \\g<0> ", dumps(item.value).decode())))


def _without_noise(_: MessagePool, item: Item) -> bytes:
    """Return what is equal for texts with the same words, whatever their numbers and order."""
    text = re.sub(_NOISE, "", _ESCAPE.sub(" ", dumps(_bare(item.value)).decode()))
    return digest(sorted(_WORD.findall(text)))
