"""A server's tool names, in the form that every provider accepts."""

import re
from collections import Counter
from collections.abc import Sequence
from hashlib import sha256

_LONGEST = 64
_REJECTED = re.compile(r"[^A-Za-z0-9_-]")


def names_for_model(names: Sequence[str], prefix: str) -> dict[str, str]:
    """Map each name to a valid and distinct one, whatever their order."""
    if prefix and not prefix.endswith(("_", "-")):
        prefix += "_"
    plain = {name: _REJECTED.sub("_", prefix + name) for name in names}
    uses = Counter(plain.values())

    def distinct(name: str, shown: str) -> str:
        if 0 < len(shown) <= _LONGEST and (uses[shown] == 1 or not _REJECTED.search(name)):
            return shown
        mark = "_" + sha256(name.encode(errors="replace")).hexdigest()[:8]
        return shown[: _LONGEST - len(mark)] + mark

    return {name: distinct(name, shown) for name, shown in plain.items()}
