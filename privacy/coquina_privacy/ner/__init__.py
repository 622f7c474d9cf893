"""A transformer that finds names the default tagger misses. It needs the `ner` extra."""

from coquina_privacy.ner.detector import TransformerNames

__all__ = ["TransformerNames"]
