"""Values to tokens and back."""

import os
import re
import time
import unicodedata
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import fields, is_dataclass
from itertools import repeat
from typing import Any

import sqlalchemy as sa

from coquina_privacy.json_values import Scalar, map_scalars
from coquina_privacy.vault.database import insert_rows, select_in
from coquina_privacy.vault.errors import VaultKeyError
from coquina_privacy.vault.keyring import TOKEN_BYTES, ClientAccess
from coquina_privacy.vault.schema import from_utf8, reveals, tokens, utf8

# Kinds cannot end with an underscore or hold lower-case letters, so a token reads one way.
TOKEN = r"[A-Z][A-Z0-9_]{0,31}_[0-9a-f]{24}"
_CASED_ID = re.compile(r"(?=.*[0-9])(?=.*[a-z])(?=.*[A-Z])[0-9A-Za-z]{10,64}")
_COLUMNS = "digest", "token", "sealed"

_Convert = Callable[[str], str]


def digests_of(access: ClientAccess, values: Sequence[str], kind: str) -> list[bytes]:
    digest, normalise = access.keys.value_digest, unicodedata.normalize
    return [digest(utf8(f"{kind}\0{normalise('NFC', v.strip().casefold())}")) for v in values]


def distinct_digests(access: ClientAccess, values: Sequence[str], kind: str) -> list[bytes]:
    """`digests_of`, but a secret or an id that differs from an earlier one in case gets its own."""
    digests = digests_of(access, values, kind)
    cased = [at for at, value in enumerate(values) if kind == "SECRET" or _is_cased_id(value)]
    rows = access.select(tokens, [digests[at] for at in cased], *_COLUMNS)
    first = {row.digest: opened_token(access, *row) for row in rows} if cased else {}
    for at in cased:
        if first.setdefault(digests[at], value := values[at].strip()) != value:
            digests[at] = access.keys.value_digest(utf8(f"{kind}\0\0{value}"))
    return digests


def _is_cased_id(value: str) -> bool:
    """Such as Salesforce's. A postcode or an order number is shorter, or has one case."""
    return value.isalnum() and bool(_CASED_ID.fullmatch(value))


def opened_token(access: ClientAccess, digest: bytes, token: str, sealed: bytes) -> str:
    if not isinstance(digest, bytes) or not isinstance(token, str):
        raise VaultKeyError
    return from_utf8(access.keys.cipher.open(sealed, access.place(token) + digest))


def issue(
    access: ClientAccess, values: Sequence[str], digests: list[bytes], kind: str
) -> list[str]:
    """Return each value's token, storing the first spelling of those that are new."""
    value_of = dict(zip(reversed(digests), reversed(values), strict=True))
    # In index order, which keeps many new rows from scattering over the file.
    ordered = sorted(value_of)
    token_of: dict[bytes, str] = {}
    for row in access.select(tokens, ordered, *_COLUMNS):
        opened_token(access, *row)
        token_of[row.digest] = row.token
    client, token_hash, place = access.client, access.token_hash(), access.place("")
    new = [digest for digest in ordered if digest not in token_of]
    issued = [f"{kind}_{token_hash(digest).hex()}" for digest in new]
    sealed = access.keys.cipher.seal_all(
        [utf8(value_of[digest].strip()) for digest in new],
        [place + token.encode() + digest for token, digest in zip(issued, new, strict=True)],
    )
    token_of.update(zip(new, issued, strict=True))
    try:
        rows = list(zip(repeat(client), new, repeat(kind), issued, sealed))
        insert_rows(access.connection, sa.insert(tokens), rows)
    except sa.exc.IntegrityError:
        # The token exists but its value's digest was not found, so that row was altered.
        raise VaultKeyError from None
    return [token_of[digest] for digest in digests]


def dead_token(kind: str) -> str:
    """Return one that stands for nothing, as a forgotten token does."""
    return f"{kind}_{os.urandom(TOKEN_BYTES).hex()}"


def look_up(access: ClientAccess, wanted: Sequence[str]) -> dict[str, str]:
    query = sa.select(*tokens.c[*_COLUMNS, "client"])
    # Filtered here: given the client, SQLite would scan its rows instead of using the index.
    rows = select_in(access.connection, query, tokens.c.token, wanted)
    return {
        row.token: opened_token(access, *row[:3]) for row in rows if row.client == access.client
    }


def record_reveal(connection: sa.Connection, client: str, count: int) -> None:
    row = {"client": client, "revealed_at": int(time.time()), "count": count}
    connection.execute(sa.insert(reveals), row)


def map_strings(data: Any, value: _Convert, key: _Convert | None = None) -> Any:
    def of_strings(convert: _Convert) -> Callable[[Scalar], Scalar]:
        return lambda scalar: convert(scalar) if isinstance(scalar, str) else scalar

    def refuse(key: Scalar) -> Scalar:
        raise ValueError("Two keys differ only in letter case or spaces, and would share a token.")

    return map_scalars(
        data, value=of_strings(value), key=of_strings(key or value), clashing_key=refuse
    )


def with_secrets(data: Any, objects: Any, convert: _Convert) -> Any:
    """Put each converted secret where pydantic wrote asterisks for it.

    `data` is a model's dump as JSON, and `objects` its dump as Python objects.
    """
    from pydantic import Secret, SecretBytes, SecretStr

    if isinstance(objects, SecretStr | SecretBytes | Secret):
        secret = objects.get_secret_value()
        return convert(secret.decode() if isinstance(secret, bytes) else str(secret))
    if isinstance(data, dict) and isinstance(objects, Mapping) and len(data) == len(objects):
        return dict(
            zip(data, with_secrets([*data.values()], [*objects.values()], convert), strict=True)
        )
    if (
        isinstance(data, list)
        and isinstance(objects, list | tuple | Set)
        and len(data) == len(objects)
    ):
        return [with_secrets(one, other, convert) for one, other in zip(data, objects, strict=True)]
    return data


def field_names(model: object) -> Iterator[str]:
    """Yield the declared names, at any depth. A mapping's keys are data, and not among them."""
    pending, seen = [model], set[int]()
    while pending:
        if id(each := pending.pop()) in seen:
            continue
        seen.add(id(each))
        if isinstance(each, Mapping):
            pending += each.values()
        elif isinstance(each, list | tuple | Set):
            pending += each
        elif is_dataclass(each) or hasattr(type(each), "model_fields"):
            declared: Any = type(each)
            names = [f.name for f in fields(each)] if is_dataclass(each) else declared.model_fields
            pending += (getattr(each, name, None) for name in names)
            yield from names
