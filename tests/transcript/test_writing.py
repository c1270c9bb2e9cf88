import pytest

import replaykit
from replaykit.transcript.writer import TranscriptFile, write_runs
from tests.support import chat_request, chat_response, make_run

RUN = make_run([(chat_request("hi"), chat_response("ok"))])


def test_a_run_is_added_after_a_torn_line_and_nothing_is_lost(tmp_path):
    path = tmp_path / "run.jsonl"
    write_runs(path, [RUN])
    torn = path.read_bytes()[:-9]
    path.write_bytes(torn)

    write_runs(path, [RUN])

    assert path.read_bytes().startswith(torn + b"\n{")
    with pytest.warns(UserWarning, match="run.jsonl:3: line skipped"):
        assert [run.calls for run in replaykit.read(path)] == [RUN.calls, RUN.calls]


@pytest.mark.parametrize(
    "content", [b"my notes\n", b'{\n  "type": "run"\n}', '{"type":"run"}'.encode("utf-16")]
)
def test_no_run_is_added_to_a_file_that_it_would_spoil(content, tmp_path):
    (path := tmp_path / "run.jsonl").write_bytes(content)

    with pytest.raises(replaykit.ReplaykitError, match="Choose another --out"):
        write_runs(path, [RUN])

    assert path.read_bytes() == content


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_second_recorder_is_refused(overwrite, tmp_path):
    write_runs(path := tmp_path / "run.jsonl", [RUN])

    with (
        TranscriptFile(path, overwrite=overwrite),
        pytest.raises(replaykit.ReplaykitError, match="another recorder is writing"),
    ):
        TranscriptFile(path, overwrite=not overwrite)


def test_overwriting_replaces_the_file_only_at_the_end(tmp_path):
    (path := tmp_path / "run.jsonl").write_bytes(b"old\n")

    with TranscriptFile(path, overwrite=True) as file:
        file.write(b"new\n")
        assert path.read_bytes() == b"old\n"

    assert (path.read_bytes(), list(tmp_path.iterdir())) == (b"new\n", [path])
