"""Finding the model's two files, in a folder or on Hugging Face."""

from pathlib import Path
from typing import NamedTuple

from coquina.telemetry import waiting_log

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# Pinned, so that an upstream change cannot alter anyone's labels.
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
TOKENIZER = "tokenizer.json"
NETWORK = "onnx/model_quantized.onnx"

_NETWORK_NAMES = (NETWORK, "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_CONTACT_SECONDS = 8

HOW_TO_SUPPLY = (
    f"Put {TOKENIZER} and {NETWORK} from https://huggingface.co/{REPOSITORY} in a folder, "
    "and name the model as local:FOLDER."
)


class LocalModelUnavailable(Exception):
    """The embedded model could not be downloaded or loaded."""


class ModelFiles(NamedTuple):
    tokenizer: Path
    network: Path


def files_in(folder: Path) -> ModelFiles:
    """Find the model in a folder, or raise ValueError saying what it lacks."""
    if not folder.is_dir():
        raise ValueError(f"There is no model folder at {folder}. {HOW_TO_SUPPLY}")
    if not (folder / TOKENIZER).is_file():
        raise ValueError(f"The model folder {folder} has no {TOKENIZER}. {HOW_TO_SUPPLY}")
    for name in _NETWORK_NAMES:
        if (folder / name).is_file():
            return ModelFiles(folder / TOKENIZER, folder / name)
    raise ValueError(f"The model folder {folder} has no ONNX model. {HOW_TO_SUPPLY}")


def default_files() -> ModelFiles:
    """Take the default model from the Hugging Face cache, downloading it if it is not there."""
    try:
        return ModelFiles(_fetch(TOKENIZER), _fetch(NETWORK))
    except Exception as error:  # The hub raises its own, its HTTP client's and the system's.
        raise LocalModelUnavailable(
            f"The embedded model could not be downloaded ({describe(error)}). "
            f"It needs the network once. To work without: {HOW_TO_SUPPLY}"
        ) from error


def is_downloaded() -> bool:
    from huggingface_hub import try_to_load_from_cache as cached

    found = (cached(REPOSITORY, name, revision=REVISION) for name in (TOKENIZER, NETWORK))
    return all(isinstance(path, str) for path in found)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0].rstrip(":. ")


def _fetch(name: str) -> Path:
    import huggingface_hub as hub
    from huggingface_hub import constants

    cached = hub.try_to_load_from_cache(REPOSITORY, name, revision=REVISION)
    if isinstance(cached, str):
        return Path(cached)

    waiting_log.info("Downloading the embedded model, this once.")
    # The hub reads its environment variable at import, which may be long past.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    # With no network the download itself retries for minutes; this one request does not.
    url = hub.hf_hub_url(REPOSITORY, name, revision=REVISION)
    hub.get_hf_file_metadata(url, timeout=_CONTACT_SECONDS)
    return Path(hub.hf_hub_download(REPOSITORY, name, revision=REVISION))
