"""Ollama, through its OpenAI-compatible endpoint."""

from urllib.parse import urlsplit

from coquina.models.openai import CompatibleModel

_PORT = 11434


class OllamaModel(CompatibleModel):
    """A model that Ollama serves. It gets one item in each call, unless `pack_size` says more.

    `base_url` defaults to OLLAMA_HOST, and may be written in any form that Ollama takes. A prompt
    that the server cuts short fails as `too_long`.
    """

    provider = None
    pack_size = 1  # Small models lose much of their accuracy on packs.
    spec_prefix = "ollama"

    _home = f"http://127.0.0.1:{_PORT}/v1"
    _url_variable = "OLLAMA_HOST"

    def _full_url(self, url: str) -> str:
        bare = "://" not in url
        parts = urlsplit(f"http://{url}" if bare else url)
        address = parts.netloc
        # The same variable tells the server where to listen, and "everywhere" is no address.
        if parts.hostname in (None, "0.0.0.0", "::"):
            address = f"127.0.0.1:{parts.port}" if parts.port else "127.0.0.1"
        if bare and parts.port is None:
            address += f":{_PORT}"
        return f"{parts.scheme}://{address}{parts.path.removesuffix('/v1')}/v1"

    @property
    def _takes_format_with_tools(self) -> bool:
        return False

    def _listed_window(self) -> None:
        """The server sets the window, whatever the model could hold."""
