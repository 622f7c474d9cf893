"""`local`, the classifier that runs in this process. Its libraries load on first use."""

from coquina.models.embedded.files import LocalModelUnavailable
from coquina.models.embedded.model import Guess, Labeller, LocalModel

__all__ = ["Guess", "Labeller", "LocalModel", "LocalModelUnavailable"]
