"""The small trained model that finds people's names and street addresses."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from coquina_privacy.spans import Span

__all__ = ["Tagger"]


_Find = Callable[[str], list[Span]]
_SHIPPED_WEIGHTS = Path(__file__).parent / "data" / "weights.npz"
_LOADING = threading.Lock()


class Tagger:
    """Finds PERSON and ADDRESS spans, which may overlap. Threads can share one.

    Args:
        path: A file written by `python -m coquina_privacy.tagger.train`, read at once; by
            default the shipped one. A pickle holds the path, not the weights.
    """

    __slots__ = ("_find", "_path")

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self._path = None if path is None else Path(path).expanduser().absolute()
        self._find = None if self._path is None else _load(self._path)

    def __call__(self, text: str) -> list[Span]:
        if self._find is None:
            self._find = _load(_SHIPPED_WEIGHTS)
        return self._find(text)

    def __reduce__(self) -> tuple[type[Tagger], tuple[Path | None]]:
        return Tagger, (self._path,)

    def __repr__(self) -> str:
        return "Tagger()" if self._path is None else f"Tagger({str(self._path)!r})"


def _load(path: Path) -> _Find:
    if not path.is_file():
        raise FileNotFoundError(
            f"There is no tagger file at {path}. "
            "Make one with: python -m coquina_privacy.tagger.train FOLDER -o FILE"
        )
    with _LOADING:
        return _load_version(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=4)
def _load_version(path: Path, _modified: int) -> _Find:
    from coquina_privacy.detectors.names import NameFinder
    from coquina_privacy.tagger.network import Network
    from coquina_privacy.tagger.weights import read_weights

    return NameFinder(*map(Network, read_weights(path)))
