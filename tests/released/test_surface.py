from pathlib import Path

from tests.released.surface import lines

LISTED = set(Path(__file__).with_name("surface.txt").read_text("utf-8").splitlines())


def test_nothing_that_was_released_is_gone():
    assert sorted(LISTED - set(lines())) == []


def test_what_is_public_was_made_so_on_purpose():
    assert sorted(set(lines()) - LISTED) == [], "see docs/development.md"
