"""The names of the kinds of personal data."""

import re

# Values of these kinds have no harmless parts, so a kept word inside one stays hidden.
INDIVISIBLE_KINDS = frozenset(
    {"EMAIL", "PHONE", "CARD", "IBAN", "IP", "NATIONAL_ID", "BIRTH_DATE", "SECRET"}
)
BUILT_IN_KINDS = INDIVISIBLE_KINDS | {"PERSON", "ADDRESS", "ACCOUNT"}

# Stands among a masker's kinds when a user's detector may give kinds that nobody declared.
ANY_KIND = "*"

# The kind given to input that spells a placeholder already in use.
LITERAL = "LITERAL"
PREFIXES = ("EXAMPLE", "VAR")


def kind_name(kind: str) -> str:
    """The kind as placeholders spell it: "order id" gives ORDER_ID."""
    if not isinstance(kind, str):
        raise TypeError(f'A kind is a string such as "PERSON", not {type(kind).__name__}.')
    name = re.sub(r"[ _-]+", "_", kind.strip().upper())
    if not re.fullmatch(r"[A-Z](?:[A-Z0-9_]{0,30}[A-Z0-9])?", name):
        # Not quoted: a mapping written the wrong way round has a real value here.
        raise ValueError(
            "A kind has at most 32 ASCII letters, digits and underscores, and starts with a "
            'letter, for example "ACCOUNT".'
        )
    if name == LITERAL or name.partition("_")[0] in PREFIXES:
        raise ValueError(
            f"The kind {name} is reserved, as are LITERAL and all that start with VAR_ or "
            "EXAMPLE_. Choose another name."
        )
    return name
