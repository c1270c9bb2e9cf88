"""AWS's binary event stream, in which Bedrock streams its answers."""

import struct
from collections.abc import Iterator

_PRELUDE = struct.Struct(">III")  # whole length, length of the headers, checksum of both
_CHECKSUM_BYTES = 4
_STRING = 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # by header type


def frames(body: bytes) -> Iterator[tuple[dict[str, str], bytes]]:
    """Yield the text headers and the payload of each whole frame, up to any damage."""
    start = 0
    while start + _PRELUDE.size <= len(body):
        length, headers_length, _ = _PRELUDE.unpack_from(body, start)
        headers_start = start + _PRELUDE.size
        payload_start, end = headers_start + headers_length, start + length
        payload_end = end - _CHECKSUM_BYTES
        if end > len(body) or payload_start > payload_end:
            return
        yield _headers(body[headers_start:payload_start]), body[payload_start:payload_end]
        start = end


def _headers(data: bytes) -> dict[str, str]:
    headers = {}
    at = 0
    while at < len(data) and (type_at := at + 1 + data[at]) < len(data):
        name, kind = data[at + 1 : type_at], data[type_at]
        if kind in _FIXED_SIZES:
            at = type_at + 1 + _FIXED_SIZES[kind]
            continue
        at = type_at + 3 + int.from_bytes(data[type_at + 1 : type_at + 3])
        if kind == _STRING:
            headers[name.decode(errors="replace")] = data[type_at + 3 : at].decode(errors="replace")
    return headers
