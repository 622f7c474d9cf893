"""From a result type to a schema, and from a model's reply back to that type."""
