"""Finds the example agents and built-in suites, in a wheel or in a checkout."""

from pathlib import Path


def fixtures_dir() -> Path:
    package = Path(__file__).parent
    installed = package / "_fixtures"
    return installed if installed.is_dir() else package.parent / "fixtures"
