"""`@pytest.mark.replaykit`: a transcript per test. Light, as every pytest run loads it."""

import hashlib
import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from replaykit.errors import ReplayError, ReplaykitError

if TYPE_CHECKING:
    from replaykit.api.proxying import Proxy

_RECORD_OPTIONS = {"labels", "redact"}
_REPLAY_OPTIONS = {"run", "ignore", "mask", "match", "allow_unused", "speed", "redact"}
_RECORD_AGAIN = "pytest --replaykit=fork"
_LONGEST_NAME = 100

_PROXY = pytest.StashKey["Proxy"]()
_OWNERS = pytest.StashKey[dict[Path, str]]()
_PASSED = pytest.StashKey[bool]()


class _TestFailedError(Exception):
    """Ends a recording in such a way that the old file stays."""


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("replaykit")
    group.addoption(
        "--replaykit",
        choices=("replay", "record", "missing", "fork"),
        default="replay",
        help="replay transcripts (default), record them all afresh, record those missing,"
        " or fork: replay what still matches and record the rest",
    )
    group.addoption(
        "--replaykit-upstream",
        action="append",
        metavar="[NAME=]URL",
        help="where recorded calls go (default: each provider's own host)",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "replaykit(path=None, *, ignore, mask, match, allow_unused, speed, upstream, redact):"
        " answer the test's model calls from a transcript",
    )


def _marker(item: pytest.Item) -> pytest.Mark:
    return item.get_closest_marker("replaykit") or pytest.mark.replaykit.mark


def _given_path(item: pytest.Item) -> str | Path | None:
    marker = _marker(item)
    return marker.args[0] if marker.args else marker.kwargs.get("path")


def _transcript_path(item: pytest.Item) -> Path:
    folder = item.path.parent
    if folder.is_relative_to(Path.cwd()):  # for short messages
        folder = folder.relative_to(Path.cwd())
    if given := _given_path(item):
        return folder / given
    test_id = item.nodeid.partition("::")[2].replace("::", ".")
    name = re.sub(r"[^\w.,=+\[\]-]", "_", test_id, flags=re.ASCII)[:_LONGEST_NAME]
    if name != test_id:  # two ids must never share a file
        name += "-" + hashlib.sha256(test_id.encode(errors="replace")).hexdigest()[:8]
    return folder / "transcripts" / item.path.stem / f"{name}.jsonl"


def _other_owner(item: pytest.Item) -> str | None:
    """Of the tests that share a transcript the first records it, or each would replace it."""
    stash = item.session.stash
    if _OWNERS not in stash:
        sharing = filter(_given_path, reversed(item.session.items))
        stash[_OWNERS] = {_transcript_path(each).resolve(): each.nodeid for each in sharing}
    owner = stash[_OWNERS].get(_transcript_path(item).resolve(), item.nodeid)
    return None if owner == item.nodeid else owner


def _options(marker: pytest.Mark, allowed: set[str]) -> dict[str, Any]:
    known = {"path", "upstream", *_RECORD_OPTIONS, *_REPLAY_OPTIONS}
    if unknown := marker.kwargs.keys() - known:
        raise ReplaykitError(
            f"the replaykit marker has no option {min(unknown)}; it has {', '.join(sorted(known))}"
        )
    return {name: value for name, value in marker.kwargs.items() if name in allowed}


@pytest.fixture(autouse=True)
def _replaykit_proxy(request: pytest.FixtureRequest) -> Iterator[None]:
    """Automatic, so that it sets the base URLs before the test's own fixtures build clients."""
    item = request.node
    if not item.get_closest_marker("replaykit") and "replaykit_proxy" not in request.fixturenames:
        yield
        return
    from replaykit.api.proxying import record, replay

    marker, path = _marker(item), _transcript_path(item)
    mode = "replay" if _other_owner(item) else request.config.getoption("replaykit")
    existed = path.exists()
    records = mode in ("record", "fork") or (mode == "missing" and not existed)
    # What a replay found has failed the test already, in `pytest_runtest_call`.
    with suppress(_TestFailedError, ReplayError), ExitStack() as stack:
        refusal = None
        try:
            upstream = request.config.getoption("replaykit_upstream")
            live = {"overwrite": True, "upstream": upstream or marker.kwargs.get("upstream", ())}
            if existed and mode == "fork":
                proxy = replay(
                    path, on_miss="record", out=path, **live, **_options(marker, _REPLAY_OPTIONS)
                )
            elif records:
                proxy = record(path, **live, **_options(marker, _RECORD_OPTIONS))
            elif existed:
                proxy = replay(path, **_options(marker, _REPLAY_OPTIONS))
            else:
                raise ReplaykitError(f"{path} is missing. Record it: pytest --replaykit=missing")
            item.stash[_PROXY] = stack.enter_context(proxy)
        except ReplaykitError as error:
            refusal = str(error)
        if refusal:
            pytest.fail(refusal, pytrace=False)
        yield
        if records and not item.stash.get(_PASSED, False):
            raise _TestFailedError


@pytest.fixture
def replaykit_proxy(request: pytest.FixtureRequest) -> "Proxy":
    """The test's proxy: its `url`, and the `tool_calls` and `summary` of the run so far."""
    proxy: Proxy = request.node.stash[_PROXY]
    return proxy


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    proxy = item.stash.get(_PROXY, None)
    if proxy is None:
        return (yield)
    from replaykit.api.proxying import replay_failure

    owner = _other_owner(item)
    advice = f"give it a transcript of its own; {owner} records this" if owner else _RECORD_AGAIN
    try:
        yield
    except (Exception, pytest.fail.Exception):
        # A miss is the cause of whatever followed it, and says more than the SDK's traceback.
        failure = replay_failure(proxy, advice, misses_only=True)
        if failure is None:
            raise
    else:
        failure = replay_failure(proxy, advice)
    if failure:
        pytest.fail(failure, pytrace=False)
    item.stash[_PASSED] = True
    return None
