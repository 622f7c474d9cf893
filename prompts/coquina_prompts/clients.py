"""Clients' names. Letter case makes no difference, but an id must keep to one spelling."""

from typing import Self

from coquina_prompts.errors import PromptError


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
    """Return the one spelling of a client's name."""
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
