"""The loop that every agent runs: shape, mask, call, parse, restore, validate."""
