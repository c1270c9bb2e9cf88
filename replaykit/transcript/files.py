"""Opens a user's file however it was saved, and hands out its JSON records with line numbers."""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, cast

from replaykit.errors import LimitError, ReplaykitError
from replaykit.transcript.compression import zstd
from replaykit.transcript.limits import MAX_BODY_BYTES, MAX_COMPRESSION_RATIO, MAX_LINE_BYTES, MB
from replaykit.transcript.values import lenient_decoder, loads

GZIP_MAGIC = b"\x1f\x8b"
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"

_HEAD_BYTES = 256 * 1024
_LINE_END = re.compile(rb"\n|\r(?=\r*[^\r\n])")
_SPREAD_OVER_LINES = re.compile(r"\s*(?:\[\s*[{\]]|\{[ \t]*\r?\n)")
_BETWEEN_RECORDS = re.compile(r"[\s,\[\]\ufeff]*")
_NEXT_RECORD = re.compile(r"\n(?=[ \t]{0,4}\{)")


class InputFile:
    """A file as UTF-8, after decompression and whatever its encoding. Read it once."""

    def __init__(self, name: str, stream: IO[bytes]) -> None:
        self.name = name
        self._packed = _Metered(stream)
        with self._explained():
            plain = _Metered(_decompressed(self._packed))
            self._stream = io.BufferedReader(_Utf8(plain, self._packed), _HEAD_BYTES)
            #: The start of the text, by which its format is told.
            self.head = self._stream.peek(_HEAD_BYTES).decode(errors="replace")

    def lines(self) -> Iterator[tuple[int, bytes]]:
        """Yield each line that is not blank, stripped, with its number from 1."""
        number = 0
        with self._explained():
            while line := self._stream.readline(MAX_LINE_BYTES + 1):
                number += 1
                if len(line) > MAX_LINE_BYTES:
                    raise LimitError(f"line {number} is longer than {MAX_LINE_BYTES // MB} MB")
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield number, line

    def records(self) -> Iterator[tuple[int, bytes]]:
        """Yield the unparsed records of JSON Lines, even if pretty-printed or put in an array."""
        return _spread_records(self.text()) if _SPREAD_OVER_LINES.match(self.head) else self.lines()

    def text(self) -> str:
        data = bytearray()
        with self._explained():
            while block := self._stream.read(MB):
                data += block
                if len(data) > MAX_LINE_BYTES:
                    raise LimitError(f"the document is larger than {MAX_LINE_BYTES // MB} MB")
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise ReplaykitError(f"{self.name}:{line}: not UTF-8. Save it as UTF-8.") from None

    def document(self) -> Any:
        """Parse the whole file as one JSON value."""
        text = self.text()
        try:
            with self._explained():
                return loads(text)
        except json.JSONDecodeError as error:
            cause = why_not_json(text.split("\n", error.lineno)[error.lineno - 1], error.msg)
            raise ReplaykitError(f"{self.name}:{error.lineno}: {cause}") from None
        except ValueError as error:
            raise ReplaykitError(f"{self.name}: not valid JSON ({error})") from None

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except LimitError as error:
            raise LimitError(f"{self.name}: {error}") from None
        except (OSError, EOFError, UnicodeError, zlib.error, zstd.ZstdError) as error:
            raise ReplaykitError(f"{self.name}: cannot be read to its end: {error}") from None


def why_not_json(line: str, parser_message: str) -> str:
    if line.startswith(("<<<<<<<", "=======", ">>>>>>>", "|||||||")):
        return "a merge-conflict marker; keep one side of the conflict"
    return f"not valid JSON ({parser_message})"


@contextmanager
def open_input(path: str | Path) -> Iterator[InputFile]:
    """Open a path, `-` for standard input, or a URL that fsspec knows."""
    name = str(path)
    if name == "-":
        yield InputFile("(standard input)", sys.stdin.buffer)
        return
    try:
        stream = remote_files().open(name).open() if "://" in name else Path(name).open("rb")  # noqa: SIM115
    except FileNotFoundError:
        raise ReplaykitError(f"{name}: no such file. Check the path.") from None
    except (OSError, ValueError, ImportError) as error:
        cause = getattr(error, "strerror", None) or error
        raise ReplaykitError(f"{name}: cannot be opened: {cause}") from None
    with stream:
        yield InputFile(name, stream)


def remote_files() -> Any:
    try:
        import fsspec
    except ImportError:
        raise ReplaykitError("reading a URL needs fsspec. Run: pip install fsspec") from None
    return fsspec


class _Metered(io.RawIOBase):
    """Counts the bytes taken from a stream, and shows its first few without taking them."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.start = self._unread = stream.read(4)
        self.taken = 0

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1, /) -> bytes:
        if self._unread:
            data, self._unread = self._unread[:size], self._unread[size:]
        else:
            # read1 hands over what came before a damaged part, which read would drop.
            data = getattr(self._stream, "read1", self._stream.read)(size)
        self.taken += len(data)
        return data


def _decompressed(packed: _Metered) -> IO[bytes]:
    stream = cast(IO[bytes], packed)
    if packed.start.startswith(GZIP_MAGIC):
        return cast(IO[bytes], gzip.GzipFile(fileobj=stream))
    if packed.start == ZSTD_MAGIC:
        return cast(IO[bytes], zstd.ZstdFile(stream))
    return stream


class _Utf8(io.RawIOBase):
    """Transcodes to UTF-8 without a byte-order mark, and refuses a decompression bomb."""

    def __init__(self, plain: _Metered, packed: _Metered) -> None:
        self._plain, self._packed = plain, packed
        self._decoder = None
        if (encoding := json.detect_encoding(plain.start)) == "utf-8-sig":
            plain.read(len(codecs.BOM_UTF8))
        elif encoding != "utf-8":
            self._decoder = codecs.getincrementaldecoder(encoding)("replace")
        self._pending = bytearray()
        self._ends_in_cr: bool | None = None  # told by the first line
        self._failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        while len(self._pending) < len(buffer) and self._fill():
            pass
        if self._failure and not self._pending:
            raise self._failure
        size = min(len(buffer), len(self._pending))
        buffer[:size] = self._pending[:size]
        del self._pending[:size]
        return size

    def _fill(self) -> bool:
        if self._failure:
            return False
        try:
            data = self._plain.read(_HEAD_BYTES)
        except (OSError, EOFError, zlib.error, zstd.ZstdError) as error:
            self._failure = error  # raised once all that came before it has been read
            return False
        if self._plain.taken > max(MAX_BODY_BYTES, self._packed.taken * MAX_COMPRESSION_RATIO):
            raise LimitError(f"it decompresses to over {MAX_COMPRESSION_RATIO} times its size")
        text = self._decoder.decode(data).encode() if self._decoder else data
        if self._ends_in_cr is None and (end := _LINE_END.search(text)):
            self._ends_in_cr = end[0] == b"\r"
        self._pending += text.replace(b"\r", b"\n") if self._ends_in_cr else text
        return bool(data)


def _spread_records(text: str) -> Iterator[tuple[int, bytes]]:
    line, counted, end = 1, 0, 0
    while (gap := _BETWEEN_RECORDS.match(text, end)) and (start := gap.end()) < len(text):
        line += text.count("\n", counted, start)
        counted = start
        try:
            end = lenient_decoder.raw_decode(text, start)[1]
        except (ValueError, RecursionError):
            # Hand the damaged stretch on, for the caller to name, and go on at the next record.
            following = _NEXT_RECORD.search(text, start)
            end = following.end() if following else len(text)
        yield line, text[start:end].encode()
