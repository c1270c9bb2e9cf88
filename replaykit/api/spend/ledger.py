"""Gives the charges of many files, with each call once."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from tempfile import SpooledTemporaryFile
from typing import Any

from msgspec.structs import replace

from replaykit.analysis.spend.charges import RunCharges
from replaykit.analysis.spend.report import Spend
from replaykit.api.copies import find_copies
from replaykit.api.sources import FileResult, InputPath
from replaykit.api.spend.cache import ChargeCache
from replaykit.api.spend.reading import FileCharges, Titles, read_charges, unpack
from replaykit.pricing.prices import Prices

TaskRunner = Callable[[Callable[[InputPath], Any], Sequence[InputPath]], Iterator[Any]]

_IN_MEMORY = 16_000_000  # bytes


class Ledger:
    """Reads the files that changed. Charges wait on disk until it is known which are copies."""

    def __init__(
        self, files: Sequence[InputPath], prices: Prices, run_task: TaskRunner, *, cached: bool
    ) -> None:
        # Once they are read, their copies are marked.
        self.files = [file._replace(identifies=True) for file in files]
        self._prices, self._run_task, self._cached = prices, run_task, cached
        self._task = partial(read_charges, prices)
        self._titles: Titles = {}

    def __iter__(self) -> Iterator[FileResult[RunCharges]]:
        with SpooledTemporaryFile(_IN_MEMORY) as spool:
            places, held = {}, {}
            for number, charges in self._in_any_order():
                places[number] = spool.tell(), spool.write(charges.packed)
                held[number] = charges.held
            copies = find_copies([held.pop(number) for number in range(len(self.files))])
            self.files = [f._replace(copies=c) for f, c in zip(self.files, copies, strict=True)]
            for number, file in enumerate(self.files):
                start, size = places[number]
                spool.seek(start)
                result = unpack(spool.read(size))
                if file.copies and any(run.lacks_counts for run in result.values):
                    yield unpack(self._task(file).charges.packed)
                else:
                    yield _without_copies(result, file.copies) if file.copies else result

    def _in_any_order(self) -> Iterator[tuple[int, FileCharges]]:
        with ExitStack() as stack:
            cache = (
                stack.enter_context(closing(ChargeCache(self._prices))) if self._cached else None
            )
            changed = {}
            for number, file in enumerate(self.files):
                if charges := cache and cache.get(file):
                    yield number, charges
                else:
                    changed[number] = file
            readings = self._run_task(self._task, [*changed.values()]) if changed else ()
            for (number, file), reading in zip(changed.items(), readings, strict=True):
                self._titles |= reading.titles
                if cache and reading.can_be_kept:
                    cache.put(file, reading.charges)
                yield number, reading.charges

    def with_titles(self, spend: Spend, most_rows: int | None = None) -> Spend:
        """Give sessions their titles. The cache holds none, so this reads their files again."""
        rows = spend.rows[:most_rows]
        unread = {row.source for row in rows if (row.source, row.index) not in self._titles}
        if files := [f._replace(copies=frozenset()) for f in self.files if f.path in unread]:
            for reading in self._run_task(self._task, files):
                self._titles |= reading.titles
        rows = [replace(row, title=self._titles.get((row.source, row.index))) for row in spend.rows]
        return replace(spend, rows=rows)


def _without_copies(
    result: FileResult[RunCharges], copies: frozenset[str]
) -> FileResult[RunCharges]:
    """Leave out what `FileReader` would, if it read the file again."""
    runs, left_out = [], result.copies
    for run in result.values:
        kept = [charge for charge in run.charges if charge.identity not in copies]
        if kept or not run.is_subagent:
            left_out += len(run.charges) - len(kept)
        if kept or not run.charges:
            runs.append(replace(run, charges=kept))
    return result._replace(values=runs, copies=left_out)
