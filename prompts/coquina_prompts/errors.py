"""A mistake raises one error and an outage another, because only an outage has a fallback."""


class PromptError(ValueError):
    """A prompt, a file or a credential is wrong. The message names the fix."""


class PromptsUnavailable(Exception):
    """The store cannot be reached, and there is no earlier copy of the prompt."""
