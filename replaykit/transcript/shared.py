"""Arrays that share their items with those of earlier requests.

An agent resends its history on every call. Plain lists of it would take memory, and work on each
list would take time, in the square of the run's length. So each top-level array of a request is a
`SharedList`: chunks of items, which later requests reuse. Items and chunks are identified by their
content, so a `ContentCache` does its work once for each distinct one.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, compress, count
from operator import attrgetter, is_not
from typing import Any, Generic, TypeVar, overload

from msgspec import Struct
from xxhash import xxh3_128_digest

from replaykit.transcript.values import common_prefix, dumps

ID_BYTES = 16
CHUNK_ITEMS = 64
_CHUNK_BYTES = CHUNK_ITEMS * ID_BYTES

_id, _size, _value, _items = map(attrgetter, ("id", "size", "value", "items"))


class Item(Struct, frozen=True, weakref=True):
    """A JSON value, which must not be changed, with the digest and the length of its text."""

    id: bytes
    size: int
    value: Any

    @classmethod
    def of(cls, value: Any, text: bytes = b"") -> "Item":
        """`text` spares writing the value again."""
        text = text or dumps(value)
        return cls(xxh3_128_digest(text), len(text), value)


class ItemChunk(Struct, frozen=True, gc=False):
    """Consecutive items. Its id is their ids, joined."""

    id: bytes
    size: int
    items: tuple[Item, ...]

    @classmethod
    def of(cls, items: Sequence[Item]) -> "ItemChunk":
        return cls(b"".join(map(_id, items)), sum(map(_size, items)), tuple(items))


class SharedList(Sequence[Any]):
    """An immutable JSON array. Every chunk but the first and the last is full."""

    __slots__ = ("_length", "chunks")

    def __init__(self, chunks: Iterable[ItemChunk] = ()) -> None:
        self.chunks = chunks = tuple(chunks)
        self._length: int = len(chunks[0].items) if chunks else 0
        if len(chunks) > 1:
            self._length += (len(chunks) - 2) * CHUNK_ITEMS + len(chunks[-1].items)

    @classmethod
    def of(cls, values: Iterable[Any]) -> "SharedList":
        return values if isinstance(values, cls) else cls.of_items(list(map(Item.of, values)))

    @classmethod
    def of_items(cls, items: Sequence[Item]) -> "SharedList":
        if len(items) <= CHUNK_ITEMS:
            return cls([ItemChunk.of(items)] if items else ())
        starts = range(0, len(items), CHUNK_ITEMS)
        return cls([ItemChunk.of(items[start : start + CHUNK_ITEMS]) for start in starts])

    @classmethod
    def join(cls, pieces: Iterable["Item | SharedList"]) -> "SharedList":
        """Concatenate items and lists. A full chunk that keeps its place is reused."""
        chunks: list[ItemChunk] = []
        loose: list[Item] = []
        for piece in pieces:
            if isinstance(piece, Item):
                loose.append(piece)
                continue
            first, middle = piece.chunks[:1], piece.chunks[1:-1]
            if middle and not (len(loose) + len(first[0].items)) % CHUNK_ITEMS:
                chunks += cls.of_items([*loose, *first[0].items]).chunks if loose else first
                chunks += middle
                loose = [*piece.chunks[-1].items]
            else:
                loose += piece.items()
        rest = cls.of_items(loose)
        return cls([*chunks, *rest.chunks]) if chunks else rest

    @property
    def ids(self) -> bytes:
        """The items' ids, joined. Equal for lists with the same text."""
        chunks = self.chunks
        return chunks[0].id if len(chunks) == 1 else b"".join(map(_id, chunks))

    @property
    def size(self) -> int:
        """The length of its JSON text."""
        total: int = sum(map(_size, self.chunks))
        return total + max(self._length + 1, 2)

    def size_before(self, index: int) -> int:
        """Add the sizes of the items before an index."""
        if index >= self._length:
            return sum(map(_size, self.chunks))
        chunk, place = self._locate(index)
        return sum(map(_size, self.chunks[:chunk] + self.chunks[chunk].items[:place]))

    def items(self) -> Iterator[Item]:
        return chain.from_iterable(map(_items, self.chunks))

    def item(self, index: int) -> Item:
        if len(self.chunks) == 1:
            return self.chunks[0].items[index]
        if not -self._length <= index < self._length:
            raise IndexError(index)
        chunk, place = self._locate(index % self._length)
        return self.chunks[chunk].items[place]

    def _locate(self, index: int) -> tuple[int, int]:
        first = len(self.chunks[0].items)
        return (0, index) if index < first else divmod(index - first + CHUNK_ITEMS, CHUNK_ITEMS)

    def common_prefix(self, other: "SharedList") -> int:
        """Count the leading items that the lists have in common."""
        a, b = self.ids, other.ids
        return (len(a) if b.startswith(a) else common_prefix(a, b)) // ID_BYTES

    def changed_places(self, other: "SharedList") -> list[int]:
        """Return the indexes at which both lists have an item, and not the same one."""
        a, b = self.ids, other.ids
        end = 0 if b.startswith(a) else min(len(a), len(b))
        return [
            at // ID_BYTES
            for start in range(0, end, _CHUNK_BYTES)
            if a[start : start + _CHUNK_BYTES] != b[start : start + _CHUNK_BYTES]
            for at in range(start, min(start + _CHUNK_BYTES, end), ID_BYTES)
            if a[at : at + ID_BYTES] != b[at : at + ID_BYTES]
        ]

    @overload
    def __getitem__(self, index: int) -> Any: ...
    @overload
    def __getitem__(self, index: slice) -> "SharedList": ...
    def __getitem__(self, index: int | slice) -> Any:
        if not isinstance(index, slice):
            return self.item(index).value
        places = range(self._length)[index]
        if places.step != 1 or not places:
            return SharedList.of_items([self.item(place) for place in places])
        if len(places) == self._length:
            return self
        (first, start), (last, end) = self._locate(places[0]), self._locate(places[-1])
        chunks = list(self.chunks[first : last + 1])
        if end + 1 < len(chunks[-1].items):
            chunks[-1] = ItemChunk.of(chunks[-1].items[: end + 1])
        if start:
            chunks[0] = ItemChunk.of(chunks[0].items[start:])
        return SharedList(chunks)

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[Any]:
        return map(_value, self.items())

    def __eq__(self, other: object) -> bool:
        if isinstance(other, SharedList):
            return self.ids == other.ids or list(self) == list(other)
        return list(self) == other

    def __repr__(self) -> str:
        return f"SharedList({list(self)!r})"


Content = TypeVar("Content", Item, ItemChunk)
T = TypeVar("T")


class ContentCache(Generic[Content, T]):
    """Remembers a function's result for each distinct item or chunk.

    With a `limit`, it keeps between that many and twice that many of the latest results.
    """

    def __init__(self, function: Callable[[Content], T], limit: int | None = None) -> None:
        self._function: Callable[[Content], T] = function
        self._limit = limit
        self._results: dict[bytes, T] = {}
        self._older: dict[bytes, T] = {}

    def __call__(self, content: Content) -> T:
        key = content.id
        if key in self._results:
            return self._results[key]
        result = self._older[key] if key in self._older else self._function(content)
        if len(self._results) == self._limit:
            self._older, self._results = self._results, {}
        self._results[key] = result
        return result

    def each(self, contents: Sequence[Content]) -> list[T]:
        found = map(self._results.get, map(_id, contents))
        return [
            self(content) if result is None else result
            for content, result in zip(contents, found, strict=True)
        ]


def list_mapper(
    function: Callable[[Any], Any], limit: int | None = None
) -> Callable[[SharedList], SharedList]:
    """Return what maps a function over lists, calling it once for each distinct item."""

    def map_item(item: Item) -> Item:
        value = function(item.value)
        return item if value is item.value else Item.of(value)

    def map_chunk(chunk: ItemChunk) -> ItemChunk:
        mapped = ItemChunk.of(items.each(chunk.items))
        return chunk if mapped.id == chunk.id else mapped

    items = ContentCache(map_item, limit)
    chunks = ContentCache(map_chunk, limit and limit // CHUNK_ITEMS)
    return lambda values: SharedList(chunks.each(values.chunks))


def with_plain_lists(body: Any) -> Any:
    """Return a request body as ordinary JSON. Its items are still shared with other requests."""
    if not isinstance(body, dict):
        return body
    return {name: list(v) if isinstance(v, SharedList) else v for name, v in body.items()}


class ListSharer:
    """Turns plain lists into shared ones, hashing only the objects that are new in each."""

    _RECENT = 32

    def __init__(self) -> None:
        self._recent: list[tuple[list[Any], SharedList]] = []

    def __call__(self, values: Sequence[Any]) -> SharedList:
        if not isinstance(values, list) or len(values) < 2:
            return SharedList.of(values)
        # Conversations often share their first message, or rewrite it; the second tells them apart.
        found = next((pair for pair in self._recent if pair[0][1] is values[1]), None)
        older, shared = found or ([], SharedList())
        pieces: list[Item | SharedList] = []
        start = 0
        for place in [*compress(count(), map(is_not, older, values)), min(len(older), len(values))]:
            pieces += [shared[start:place], *map(Item.of, values[place : place + 1])]
            start = place + 1
        result = SharedList.join([*pieces, *map(Item.of, values[start:])])
        others = [pair for pair in self._recent if pair is not found]
        self._recent = [(values, result), *others[: self._RECENT]]
        return result

    def body(self, body: Any) -> Any:
        """Return a request body with its top-level arrays shared."""
        if not isinstance(body, dict) or list not in map(type, body.values()):
            return body
        return {name: self(v) if isinstance(v, list) else v for name, v in body.items()}
