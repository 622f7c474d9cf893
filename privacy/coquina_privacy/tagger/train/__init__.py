"""Train the tagger. Needs the `train` extra; nothing here is imported at run time."""
