"""Prompts in files, such as a folder kept in git."""

import json
from dataclasses import replace
from difflib import SequenceMatcher
from hashlib import sha256
from pathlib import Path

from coquina_prompts.agent_file import AgentFile, read_declared, read_file, suggestion
from coquina_prompts.cache import CachedSource
from coquina_prompts.prompt import (
    Prompt,
    PromptError,
    PromptsUnavailable,
    client_name,
    inherit,
    kept_words,
    known_values,
)

PROMPT_FILE = "system-prompt.md"
AGENT_FILE = "agent.yaml"


class FolderPrompts(CachedSource):
    """Reads PATH/KEY/ and PATH/KEY/clients/CLIENT/. Edits show within `cache_seconds`.

    Each folder holds a system-prompt.md, an agent.yaml or both. A version is a hash of their
    content. A bad file raises `PromptError` when first read; after a good version, that one goes on
    serving, with a warning in the log.
    """

    def __init__(self, path: str | Path, *, cache_seconds: float = 1) -> None:
        # Not resolved, since a release may point a link at another folder.
        self._root = Path(path).expanduser().absolute()
        if not self._root.is_dir():
            raise PromptError(f"There is no folder {path} to read prompts from.")
        super().__init__(str(self._root), cache_seconds, None)

    def current(self, key: str | None = None) -> list[Prompt]:
        """Read and check the files of one key or of all, each client's on their own."""
        found = []
        for name, folder in _subfolders(self._root).items():
            if key in (None, name):
                for client, own in {None: folder, **self._client_folders(folder)}.items():
                    found.append(self._read(own, name, client))
        return [prompt for prompt in found if prompt and not prompt.is_empty]

    def _fetch(self, key: str, client: str | None) -> Prompt | None:
        try:
            return self._resolve(key, client)
        except PromptError as mistake:
            # A bad edit under a running service is an outage: the last good version serves.
            if (key, client) in self._entries:
                raise PromptsUnavailable(str(mistake)) from None
            raise

    def _resolve(self, key: str, client: str | None) -> Prompt | None:
        # Names are looked for among the folders and never joined to a path, so none can escape.
        if (folder := _subfolders(self._root).get(key)) is None:
            return None
        own = self._client_folders(folder).get(client) if client else None
        # Named as its folder spells it, which tells one id from another.
        its_own = self._read(own, key, client_name(own.name)) if own else None
        prompt = inherit(its_own, self._read(folder, key, None))
        if prompt and prompt.labels and "output_schema" in prompt.settings:
            raise PromptError(f"{own}: give labels or output_schema, as the shared agent does.")
        return prompt

    def _client_folders(self, folder: Path) -> dict[str | None, Path]:
        folders: dict[str | None, Path] = {}
        if (folder / "clients").is_dir():
            for name, path in _subfolders(folder / "clients").items():
                if (other := folders.setdefault(client_name(name), path)) != path:
                    raise PromptError(f"{other} and {path} are the same client. Merge them.")
        return folders

    def _read(self, folder: Path, key: str, client: str | None) -> Prompt | None:
        names = sorted(path.name for path in folder.iterdir())
        declared = AgentFile()
        if AGENT_FILE in names:
            declared = read_declared(self._inside(folder / AGENT_FILE), AgentFile)
        prompt_file = declared.prompt_file or PROMPT_FILE
        _refuse_near_misses(folder, names, declared)
        path, text = self._inside(folder / prompt_file), ""
        if path.is_file():
            text = read_file(path).strip()
            if not text and not declared.labels:
                # Also what an editor leaves for a moment as it saves.
                raise PromptError(f"{path} is empty. Write the prompt, or delete the file.")
        elif declared.prompt_file:
            advice = suggestion(prompt_file, names)
            raise PromptError(
                f"{folder / AGENT_FILE}: prompt_file: there is no {prompt_file}.{advice}"
            )
        fields = declared.model_dump(exclude_none=True, exclude={"prompt_file"})
        version = sha256(json.dumps([text, fields], default=str).encode()).hexdigest()[:10]
        prompt = Prompt(
            key, text, version, client, fields.pop("labels", None), fields.pop("model", None)
        )
        keep, known = kept_words(fields.pop("keep", ())), known_values(fields.pop("known", {}))
        return replace(prompt, settings=fields, keep=keep, known=known)

    def _inside(self, path: Path) -> Path:
        if not path.resolve().is_relative_to(self._root.resolve()):
            raise PromptError(f"{path} leads outside {self._root}. Move the file into it.")
        return path


def _subfolders(folder: Path) -> dict[str, Path]:
    try:
        listed = sorted(folder.iterdir())
    except OSError as error:
        raise PromptsUnavailable(f"{folder}: {error.strerror}") from None
    return {path.name: path for path in listed if path.is_dir() and not path.name.startswith(".")}


def _refuse_near_misses(folder: Path, names: list[str], declared: AgentFile) -> None:
    """A misspelt file would otherwise be ignored, and the wrong prompt used in silence."""
    for wanted in (AGENT_FILE, "clients", *([] if declared.prompt_file else [PROMPT_FILE])):
        for name in [] if wanted in names else names:
            if SequenceMatcher(None, _squeezed(name), _squeezed(wanted)).ratio() > 0.85:
                raise PromptError(f"{folder / name} is not read. Rename it to {wanted}.")


def _squeezed(name: str) -> str:
    return "".join(filter(str.isalnum, name.partition(".")[0].lower())).rstrip("s")
