"""A prompt, its variables, the clients whom it is for, and what a source of prompts offers."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, Protocol, Self

_VARIABLE = re.compile(r"(\\?)(\{\{ *([^\W\d]\w*) *\}\})")
_KIND = re.compile(r"(?!LITERAL$|(?:VAR|EXAMPLE)(?:_|$))[A-Z](?:[A-Z0-9_]{0,30}[A-Z0-9])?")

Labels = Iterable[str] | Mapping[str, str | None]
Known = Mapping[str, Sequence[str]]


class PromptError(ValueError):
    """A prompt, a file or a credential is wrong. The message names the fix.

    Unlike `PromptsUnavailable`, trying again will not help.
    """


class KnownUnreadable(PromptError):
    """A prompt has values to hide that cannot be read, so no fallback may stand in for it."""


class PromptsUnavailable(Exception):
    """The store cannot be reached, and there is no earlier copy of the prompt."""


@dataclass(frozen=True)
class Prompt:
    """One version of what is stored for a key. With no client it is shared by all.

    `labels` maps each label to its description. `settings` are the other fields of an
    agent.yaml. `inherits` is the version of the shared prompt that filled in what this left out.
    `keep` and `known` add to the lists of an agent's masker. `known` is personal data.
    """

    key: str
    text: str
    version: int | str = 1
    client: str | None = None
    labels: Mapping[str, str] | None = None
    model: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    inherits: int | str | None = None
    note: str = ""
    saved_at: datetime | None = None
    keep: Sequence[str] = ()
    known: Known = field(default_factory=dict, repr=False)

    @property
    def version_label(self) -> str:
        """Whose version it is and which, as outcomes record it: "acme@2", or "acme@2+shared@5".

        The second form says that the shared prompt filled in what the client's left out.
        """
        own = f"{self.client or 'shared'}@{self.version}"
        return own if self.inherits is None else f"{own}+shared@{self.inherits}"

    @property
    def is_empty(self) -> bool:
        """True of a reset, which leaves everything to the next prompt in line."""
        return not (
            self.text or self.labels or self.model or self.settings or self.keep or self.known
        )

    def to_json(self) -> dict[str, Any]:
        """Return the fields as data for JSON, which `from_json` reads back."""
        data = {**vars(self), "saved_at": self.saved_at and self.saved_at.isoformat()}
        data = {name: each for name, each in data.items() if each or name not in ("keep", "known")}
        spelling = spelling_of(self.client or None)
        return data | {"spelling": spelling} if spelling else data

    @classmethod
    def from_json(cls, data: Any) -> "Prompt":
        """Rebuild a prompt from what `to_json` returned. Bad data raises `ValueError`."""
        from pydantic import TypeAdapter, ValidationError

        try:
            prompt = TypeAdapter(cls).validate_python(data)
        except ValidationError as invalid:
            problem = invalid.errors()[0]
        else:
            client = stored_name(prompt.client, data.get("spelling"))
            keep, known = kept_words(prompt.keep), known_values(prompt.known)
            return replace(prompt, client=client, keep=keep, known=known)
        # Out here, since pydantic's own error quotes the data.
        raise PromptError(
            f"It is no prompt: {next(iter(problem['loc']), 'data')}: {problem['msg']}."
        )


class PromptSource(Protocol):
    """Where an agent finds its prompts. Any object with this `get` method will do.

    An agent asks on every run, so a source that is slow must keep its own cache.
    """

    def get(self, key: str, *, client: str | None = None) -> Prompt | None:
        """Return the client's prompt, else the shared one, else None.

        Raise `PromptsUnavailable` if it cannot be known.
        """
        ...


class ClientId(str):
    """A name of letters and digits, in lower case, that remembers how it was written.

    Two such ids, as Salesforce makes them, can differ in letter case alone. `spelling` is None
    for one that was read from a store, and so needs no check.
    """

    spelling: str | None

    def __new__(cls, name: str, spelling: str | None = None) -> Self:
        made = super().__new__(cls, name.casefold())
        made.spelling = spelling
        return made


def client_name(client: str | None) -> str | None:
    """Return the one spelling of a client's name: in lower case, and without outer spaces.

    None, for no client, stays None. A blank name raises `PromptError`. An id of letters and digits
    also remembers how it was written, so that stores can refuse another that differs only in case.
    """
    if client is None or isinstance(client, ClientId):
        return client
    if not isinstance(client, str) or not client.strip() or "\0" in client:
        raise PromptError("`client` must be a name. Leave it out, or pass None, for no client.")
    written = client.strip()
    if not written.isalpha() and any(map(str.isdigit, written)) and any(map(str.isalpha, written)):
        return ClientId(written, written)
    return written.casefold()


def stored_name(client: str | None, spelling: str | None = None) -> str | None:
    """Return a name that was read from a store, with its spelling if that was stored too."""
    name = client_name(client or None)
    return ClientId(name, spelling) if isinstance(name, ClientId) else name


def spelling_of(client: str | None) -> str | None:
    """Return how an id was written, and None for any other name."""
    name = client_name(client)
    return name.spelling if isinstance(name, ClientId) else None


def refuse_second_spelling(first: str | None, second: str | None) -> None:
    """Take two names of what would be one client."""
    one, other = spelling_of(first), spelling_of(second)
    if one and other and one != other:
        raise PromptError(
            f"The clients {one} and {other} differ only in letter case. If they are one, write "
            f"{one}. If they are two, give one another name."
        )


class Spellings:
    """The ids that something in memory has served, each as it was first written."""

    def __init__(self) -> None:
        self._first: dict[str | None, str | None] = {}

    def is_new(self, client: str | None) -> bool:
        """Say whether it is an id that has not been added. Raises if another spelling has."""
        refuse_second_spelling(first := self._first.get(client), client)
        return first is None and spelling_of(client) is not None

    def add(self, client: str | None) -> None:
        if spelling_of(client):
            refuse_second_spelling(self._first.setdefault(client, client), client)

    def drop(self, client: str | None) -> None:
        self._first.pop(client, None)


def variable_names(text: str) -> list[str]:
    return list(dict.fromkeys(name for escape, _, name in _VARIABLE.findall(text) if not escape))


def fill(text: str, values: Mapping[str, str]) -> str:
    """Put the values in, in one pass. A backslash before the braces keeps them as written."""
    if missing := [name for name in variable_names(text) if name not in values]:
        raise PromptError(
            f"The prompt needs a value for {', '.join(missing)}. Pass "
            f'`variables={{"{missing[0]}": ...}}`.'
        )
    return _VARIABLE.sub(lambda match: match[2] if match[1] else values[match[3]], text)


def inherit(own: Prompt | None, shared: Prompt | None) -> Prompt | None:
    own, shared = (None if each is None or each.is_empty else each for each in (own, shared))
    if own is None or shared is None:
        return own or shared
    filled = replace(
        own,
        text=own.text or shared.text,
        labels=own.labels or shared.labels,
        model=own.model or shared.model,
        settings={**shared.settings, **own.settings},
        keep=_joined(own.keep, shared.keep),
        known={
            kind: _joined(own.known.get(kind, ()), shared.known.get(kind, ()))
            for kind in {**own.known, **shared.known}
        },
    )
    return own if filled == own else replace(filled, inherits=shared.version)


def _joined(own: Sequence[str], shared: Sequence[str]) -> Sequence[str]:
    return tuple(dict.fromkeys([*own, *shared])) if shared else own


def kept_words(keep: Iterable[str], name: str = "`keep`") -> tuple[str, ...]:
    """Check a list of words and phrases, and return it without blanks or repeats."""
    is_list = isinstance(keep, Iterable) and not isinstance(keep, str | bytes | Mapping)
    words = list(keep) if is_list else [None]
    if not all(isinstance(word, str) for word in words):
        raise PromptError(f"{name} takes a list of texts.")
    return tuple(dict.fromkeys(filter(None, (str(word).strip() for word in words))))


def known_values(known: Mapping[str, Iterable[str]]) -> dict[str, tuple[str, ...]]:
    """Check values by kind, and spell each kind as a placeholder does. No error quotes any."""
    if not isinstance(known, Mapping):
        raise PromptError('`known` maps kinds to values, for example {"ACCOUNT": ["Initech"]}.')
    checked: dict[str, tuple[str, ...]] = {}
    for written, values in known.items():
        kind = re.sub(r"[ _-]+", "_", str(written).strip().upper())
        if not _KIND.fullmatch(kind):
            raise PromptError(
                "A kind in `known` has at most 32 ASCII letters, digits and underscores, as "
                "ACCOUNT has. LITERAL, VAR and EXAMPLE are reserved."
            )
        if listed := kept_words(values, "Each kind in `known`"):
            checked[kind] = tuple(dict.fromkeys([*checked.get(kind, ()), *listed]))
    return checked


def described_labels(labels: Labels) -> dict[str, str]:
    """Check a list of labels, or a mapping of label to description, and return the mapping."""
    if isinstance(labels, str) or not isinstance(labels, Iterable):
        raise PromptError('Give the labels as a list, such as ["billing", "technical"].')
    described = labels.items() if isinstance(labels, Mapping) else [(name, "") for name in labels]
    checked: dict[str, str] = {}
    seen: set[str] = set()
    for name, description in described:
        if not isinstance(name, str) or not name.strip():
            raise PromptError(f"A label must be text, and not blank; got {name!r}.")
        if name.strip().casefold() in seen:
            raise PromptError(f"The label {name!r} is given twice.")
        seen.add(name.strip().casefold())
        checked[name] = str(description or "").strip()
    if len(checked) < 2:
        raise PromptError("A classifier needs at least two labels.")
    return checked
