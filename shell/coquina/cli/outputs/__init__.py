"""Labelled files: writing them, remembering what was written, and reading people's edits."""
