"""Labelling a file, and correcting, reviewing and scoring it. `Workspace` is the way in."""
