"""Personal data at rest: tokens in place of values, and sealed records."""
