"""Names the transcripts of a folder, so that two folders can be paired."""

from pathlib import Path, PurePath

from replaykit.api.sources import Found, find_files, work_on_file


def is_folder(path: str) -> bool:
    return Path(path).is_dir() or ("://" in path and not find_files(path)[0].named)


def files_by_name(folder: str) -> dict[str, Found]:
    """Map each file's path within the folder to the file. Compressing it keeps its name."""
    named: dict[str, Found] = {}
    for file in find_files(folder):
        if "://" in folder:
            name = file.path.removeprefix(folder).lstrip("/")
        else:
            name = PurePath(file.path).relative_to(folder).as_posix()
        named[name if _plain(name) in named else _plain(name)] = file
    return named


def namesake(path: str, named: dict[str, Found]) -> Found | None:
    """Return the file whose name is the longest end of the path."""
    parts = PurePath(_plain(path)).parts
    ends = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((named[name] for name in ends if name in named), None)


def is_log(file: Found) -> bool:
    """A folder may also hold other JSON files. A log that cannot be read is still one."""
    result = work_on_file(id, "1", file)
    return bool(result.values or result.error)


def _plain(name: str) -> str:
    return name.removesuffix(".gz").removesuffix(".zst")
