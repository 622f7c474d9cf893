"""The small trained model that finds people's names and street addresses."""

from coquina_privacy.tagger.detector import Tagger

__all__ = ["Tagger"]
