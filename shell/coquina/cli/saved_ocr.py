"""Keeps what a paid OCR engine read, so that no page is paid for twice."""

from __future__ import annotations

from hashlib import sha256
from typing import TYPE_CHECKING

from coquina_privacy.vault.record import Record

if TYPE_CHECKING:
    from PIL.Image import Image

    from coquina.tables.documents import Ocr, Page
    from coquina_privacy import Masker, Vault


class SavedOcr:
    def __init__(
        self, engine: Ocr, vault: Vault, client: str | None, masker: Masker, fresh: bool
    ) -> None:
        from pydantic import TypeAdapter

        from coquina.tables.documents import Page

        self._engine, self._store = engine, vault.store("scanned pages")
        self._client, self._fresh = client, fresh
        self._masker = masker.without_exceptions()
        self._pages = TypeAdapter(Page)

    def read(self, image: Image) -> Page:
        key = sha256(repr(image.size).encode() + image.tobytes()).digest()
        if not self._fresh and (saved := self._store.get([key], client=self._client)[0]):
            return self._pages.validate_python(saved)
        page = self._engine.read(image)
        text = "\n\n".join(block.text for block in page.blocks)
        mentions = [text[start:end] for start, end, _ in self._masker.find(text)]
        data = self._pages.dump_python(page, mode="json")
        self._store.put([Record(key, data, mentions)], client=self._client)
        return page
