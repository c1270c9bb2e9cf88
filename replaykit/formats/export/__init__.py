"""Writes runs in other tools' formats, one module for each."""
