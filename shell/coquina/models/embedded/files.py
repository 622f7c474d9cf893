"""Finding each encoder's files, in a folder or on Hugging Face."""

import shutil
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

from coquina.telemetry import waiting_log

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
# Pinned, so that an upstream change cannot alter anyone's labels.
REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
TOKENIZER = "tokenizer.json"
NETWORK = "onnx/model_quantized.onnx"

MULTILINGUAL_REPOSITORY = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MULTILINGUAL_REVISION = "e8f8c211226b894fcb81acc59f3b34ba3efd5f42"
_WEIGHTS = "model.safetensors"
_MULTILINGUAL_FOLDER = "multilingual"
# Raise it when the conversion changes, so that earlier results are not used.
_CONVERSION = 1
_CONVERTED = "model.onnx"

_NETWORK_NAMES = (NETWORK, "model_quantized.onnx", "onnx/model.onnx", _CONVERTED)
_CONTACT_SECONDS = 8

HOW_TO_SUPPLY = (
    f"Put {TOKENIZER} and {NETWORK} from https://huggingface.co/{REPOSITORY} in a folder, "
    "and name the model as local:FOLDER."
)
HOW_TO_SUPPLY_MULTILINGUAL = (
    f"Put {TOKENIZER} and {_WEIGHTS} from https://huggingface.co/{MULTILINGUAL_REPOSITORY} in "
    f"FOLDER/{_MULTILINGUAL_FOLDER}, with the English model in FOLDER, and name the model as "
    "local:FOLDER."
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
        notice = "Downloading the embedded model, this once."
        found = _fetch(REPOSITORY, REVISION, (TOKENIZER, NETWORK), lambda: waiting_log.info(notice))
        return ModelFiles(*found)
    except Exception as error:  # The hub raises its own, its HTTP client's and the system's.
        raise LocalModelUnavailable(
            f"The embedded model could not be downloaded ({describe(error)}). "
            f"It needs the network once. To work without: {HOW_TO_SUPPLY}"
        ) from error


def multilingual_files(folder: Path | None) -> ModelFiles:
    """Find the multilingual model, and prepare it if need be. With a folder, download nothing."""
    try:
        if folder is None:
            return _prepared(_MULTILINGUAL_REVISION, _download_multilingual)
        own = folder / _MULTILINGUAL_FOLDER
        if (own / _CONVERTED).is_file():
            return files_in(own)
        status = (own / _WEIGHTS).stat()
        origin = f"{own} {status.st_size} {status.st_mtime_ns}"
        return _prepared(origin, lambda: [own / TOKENIZER, own / _WEIGHTS])
    except Exception as error:  # As above, and those of safetensors.
        where = "It needs the network once. To work without: " if folder is None else ""
        raise LocalModelUnavailable(
            "Texts or labels that are not in English need the multilingual embedded model, which "
            f"is not available ({describe(error)}). {where}{HOW_TO_SUPPLY_MULTILINGUAL}"
        ) from error


def _download_multilingual() -> list[Path]:
    # A warning, so that a program which has set up no logging shows it too.
    notice = (
        "Some texts or labels are not in English. "
        "Downloading the multilingual embedded model (480 MB), this once."
    )
    source = MULTILINGUAL_REPOSITORY, _MULTILINGUAL_REVISION
    return _fetch(*source, (TOKENIZER, _WEIGHTS), lambda: waiting_log.warning(notice))


def _prepared(origin: str, sources: Callable[[], list[Path]]) -> ModelFiles:
    """The converted model. One process makes it, and it appears whole or not at all."""
    from filelock import FileLock
    from huggingface_hub import cached_assets_path

    name = sha256(f"{origin} {_CONVERSION}".encode()).hexdigest()[:16]
    target = cached_assets_path("coquina", _MULTILINGUAL_FOLDER) / name
    if not target.is_dir():
        from coquina.models.embedded.conversion import convert

        with FileLock(target.with_suffix(".lock")):
            if not target.is_dir():
                tokenizer, weights = sources()
                # What a killed process left here is written over.
                (draft := target.with_suffix(".draft")).mkdir(exist_ok=True)
                shutil.copyfile(tokenizer, draft / TOKENIZER)
                convert(weights, draft / _CONVERTED)
                draft.rename(target)
    return ModelFiles(target / TOKENIZER, target / _CONVERTED)


def is_downloaded() -> bool:
    from huggingface_hub import try_to_load_from_cache as cached

    found = (cached(REPOSITORY, name, revision=REVISION) for name in (TOKENIZER, NETWORK))
    return all(isinstance(path, str) for path in found)


def describe(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip()}".splitlines()[0].rstrip(":. ")


def _fetch(
    repository: str, revision: str, names: tuple[str, ...], announce: Callable[[], None]
) -> list[Path]:
    import huggingface_hub as hub
    from huggingface_hub import constants

    cached = [hub.try_to_load_from_cache(repository, name, revision=revision) for name in names]
    if len(found := [Path(path) for path in cached if isinstance(path, str)]) == len(names):
        return found

    announce()
    # The hub reads its environment variable at import, which may be long past.
    constants.HF_HUB_DISABLE_TELEMETRY = True
    # With no network the download itself retries for minutes; this one request does not.
    url = hub.hf_hub_url(repository, names[0], revision=revision)
    hub.get_hf_file_metadata(url, timeout=_CONTACT_SECONDS)
    return [Path(hub.hf_hub_download(repository, name, revision=revision)) for name in names]
