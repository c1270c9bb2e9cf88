"""Names the transcripts of a folder, so that two folders can be paired."""

from pathlib import Path, PurePath

from replaykit.api.sources import find_files


def is_folder(path: str) -> bool:
    return Path(path).is_dir() or ("://" in path and find_files(path) != [path])


def files_by_name(folder: str) -> dict[str, str]:
    """Map each file's path within the folder to the file. Compressing it keeps its name."""
    named: dict[str, str] = {}
    for file in find_files(folder):
        if "://" in folder:
            name = file.removeprefix(folder).lstrip("/")
        else:
            name = PurePath(file).relative_to(folder).as_posix()
        named[name if _plain(name) in named else _plain(name)] = file
    return named


def namesake(file: str, named: dict[str, str]) -> str | None:
    """Return the name that is the longest end of the file's path."""
    parts = PurePath(_plain(file)).parts
    ends = ("/".join(parts[start:]) for start in range(len(parts)))
    return next((name for name in ends if name in named), None)


def _plain(name: str) -> str:
    return name.removesuffix(".gz").removesuffix(".zst")
