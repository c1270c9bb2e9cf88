"""Rebuilds request bodies from their packed form. Copied values are shared, never duplicated."""

from itertools import pairwise
from typing import Any

from replaykit.errors import LimitError
from replaykit.transcript.limits import MAX_BODY_BYTES, MAX_DEPTH, MAX_REBUILT_BYTES, MB
from replaykit.transcript.packing import RESERVED_KEY
from replaykit.transcript.values import Memo, loads, too_deep

_UNPAIRED = object()
_POINTER_BYTES = 8


class Unpacker:
    """Rebuilds the requests of one run. Raises ValueError for a reference that leads nowhere."""

    def __init__(self) -> None:
        self._rebuilt_bytes = self._reuses = 0
        self._size_bounds: dict[int, int] = {}  # by the id of a body, which the run keeps alive
        self._size = Memo(self._measure)

    def unpack(self, packed: Any, base: Any | None, line_bytes: int) -> Any:
        self._reuses = 0
        body = self._value(packed, _UNPAIRED if base is None else base, 0)
        # Shared values cost nothing here, yet would fill the memory of whoever writes them out.
        # Only a part of the base that is used twice can outgrow it, so measuring is seldom needed.
        bound = line_bytes + (1 + self._reuses) * self._size_bounds.get(id(base), 0)
        if bound > MAX_BODY_BYTES and (bound := self._size(body)) > MAX_BODY_BYTES:
            raise _too_large()
        self._size_bounds[id(body)] = bound
        return body

    def _measure(self, value: Any) -> int:
        if isinstance(value, list):
            return 2 + sum(self._size.each(value))
        if isinstance(value, dict):
            return 2 + sum(map(len, value)) + sum(map(self._size, value.values()))
        return 2 + len(value) if isinstance(value, str) else 2

    def _value(self, packed: Any, base: Any, depth: int) -> Any:
        kind = type(packed)
        if kind is not dict and kind is not list:
            return packed
        if depth > MAX_DEPTH:
            raise too_deep()
        if kind is list:
            return self._array(packed, base, depth + 1)
        if len(packed) == 1:
            if "$same" in packed:
                if base is _UNPAIRED:
                    raise ValueError("$same has no value in the base to stand for")
                return base
            if "$text" in packed:
                return self._text(packed["$text"], base)
            if "$json" in packed:
                return _odd(packed)
            if "$copy" in packed:
                raise ValueError("$copy stands outside an array")
        paired = base if type(base) is dict else {}
        members = {}
        for key, item in packed.items():
            if key[:2] == "$$" and RESERVED_KEY.fullmatch(key):
                key = key[1:]
            members[key] = (
                item
                if type(item) is str
                else self._value(item, paired.get(key, _UNPAIRED), depth + 1)
            )
        return members

    def _array(self, packed: list[Any], base: Any, depth: int) -> list[Any]:
        paired = base if type(base) is list else []
        items: list[Any] = []
        used = []
        for item in packed:
            at = len(items)
            if span := _span(item, len(paired)):
                self._charge(at, span, _POINTER_BYTES)
                items += paired[span]
                used.append((span.start, span.stop))
            elif at < len(paired):
                items.append(self._value(item, paired[at], depth))
                used.append((at, at + 1))
            else:
                items.append(self._value(item, _UNPAIRED, depth))
        if len(used) > 1:
            self._count_reuse(used)
        return items

    def _text(self, packed: Any, base: Any) -> str:
        if type(packed) is not list:
            raise ValueError("$text must hold an array")
        paired = base if type(base) is str else ""
        pieces, used = [], []
        length = 0
        for item in packed:
            if span := _span(item, len(paired)):
                self._charge(length, span, 1)
                piece = paired[span]
                used.append((span.start, span.stop))
            else:
                piece = _odd(item) if type(item) is dict else item
            if type(piece) is not str:
                raise ValueError("$text may hold only strings and $copy")
            pieces.append(piece)
            length += len(piece)
        self._count_reuse(used)
        return "".join(pieces)

    def _count_reuse(self, used: list[tuple[int, int]]) -> None:
        if any(start < stop for (_, stop), (start, _) in pairwise(sorted(used))):
            self._reuses += len(used)

    def _charge(self, length: int, span: slice, item_bytes: int) -> None:
        added = span.stop - span.start
        self._rebuilt_bytes += added * item_bytes
        if (length + added) * item_bytes > MAX_BODY_BYTES:
            raise _too_large()
        if self._rebuilt_bytes > MAX_REBUILT_BYTES:
            raise LimitError(f"the run's requests expand to more than {MAX_REBUILT_BYTES // MB} MB")


def _too_large() -> LimitError:
    return LimitError(f"a request expands to more than {MAX_BODY_BYTES // MB} MB")


def _odd(packed: dict[str, Any]) -> Any:
    source = packed.get("$json")
    if type(source) is not str:
        raise ValueError("$json must hold a string")
    return loads(source)


def _span(item: Any, available: int) -> slice | None:
    if type(item) is not dict or len(item) != 1 or "$copy" not in item:
        return None
    match item["$copy"]:
        case [int(start), int(stop)] if 0 <= start <= stop <= available:
            return slice(start, stop)
    raise ValueError(f"$copy {item['$copy']!s:.40} is outside the base's {available} items")
