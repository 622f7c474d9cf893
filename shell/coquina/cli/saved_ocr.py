"""Keeps what a paid OCR engine read, so that no page is paid for twice."""

from __future__ import annotations

from hashlib import sha256
from typing import TYPE_CHECKING

from coquina_privacy.vault.record import UNOWNED, Record

if TYPE_CHECKING:
    from PIL.Image import Image

    from coquina.tables.documents import Page
    from coquina_privacy import Masker, Vault


class SavedOcr:
    """Azure's OCR. Unless `is_owned`, a page may be any client's, and is kept as nobody's."""

    def __init__(
        self,
        vault: Vault,
        client: str | None,
        masker: Masker,
        *,
        is_owned: bool,
        fresh: bool = False,
    ) -> None:
        from pydantic import TypeAdapter

        from coquina.tables.documents import AzureOcr, Page

        self._engine, owned, unowned = (
            AzureOcr(),
            vault.store("scanned pages"),
            vault.store(UNOWNED),
        )
        self._store, self._client = (owned, client) if is_owned else (unowned, None)
        owners = [client] if is_owned else owned.clients()
        self._places = [] if fresh else [(unowned, None), *((owned, each) for each in owners)]
        self._masker = masker.without_exceptions()
        self._pages = TypeAdapter(Page)

    def read(self, image: Image) -> Page:
        key = sha256(repr(image.size).encode() + image.tobytes()).digest()
        for store, client in self._places:
            if saved := store.get([key], client=client)[0]:
                return self._pages.validate_python(saved)
        page = self._engine.read(image)
        text = "\n\n".join(block.text for block in page.blocks)
        mentions = [text[start:end] for start, end, _ in self._masker.find(text)]
        data = self._pages.dump_python(page, mode="json")
        self._store.put([Record(key, data, mentions)], client=self._client)
        return page
