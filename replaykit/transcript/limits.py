"""Sizes past which input is refused. Each is far above real use."""

MB = 1024 * 1024

MAX_BODY_BYTES = 256 * MB  # one request or response, after decompression or rebuilding
MAX_LINE_BYTES = 512 * MB  # one line of a file, or a file that is one JSON or YAML document
MAX_DEPTH = 200  # arrays and objects inside each other
MAX_REBUILT_BYTES = 4096 * MB  # memory that the references of one run may expand to
MAX_COMPRESSION_RATIO = 2000  # of a .gz or .zst file, once past MAX_BODY_BYTES
