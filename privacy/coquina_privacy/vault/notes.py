"""What the vault notes about itself, by topic and name."""

import time

import sqlalchemy as sa

from coquina_privacy.vault.database import Database
from coquina_privacy.vault.errors import VaultError
from coquina_privacy.vault.schema import notes

_OF_TOPIC = notes.c.topic == sa.bindparam("of")
_NAMED = _OF_TOPIC & (notes.c.name == sa.bindparam("called"))
_ONE = sa.select(notes.c.content).where(_NAMED)


class Notes:
    """An older database that we may not alter has no table for them, and so has none."""

    def __init__(self, database: Database) -> None:
        self._database, self._has_table = database, False

    def are_kept(self, connection: sa.Connection) -> bool:
        self._has_table = self._has_table or sa.inspect(connection).has_table(notes.name)
        return self._has_table

    def get(self, connection: sa.Connection, topic: str, name: str) -> bytes | None:
        if not self.are_kept(connection):
            return None
        content: bytes | None = connection.scalar(_ONE, {"of": topic, "called": name})
        return content

    def of_topic(self, connection: sa.Connection, topic: str) -> dict[str, bytes]:
        query = sa.select(notes.c.name, notes.c.content).where(_OF_TOPIC)
        rows = connection.execute(query, {"of": topic}) if self.are_kept(connection) else ()
        return {row.name: row.content for row in rows}

    def delete(self, connection: sa.Connection, topic: str, name: str) -> None:
        if self.are_kept(connection):
            connection.execute(sa.delete(notes).where(_NAMED), {"of": topic, "called": name})

    def put(self, connection: sa.Connection, topic: str, name: str, content: bytes) -> None:
        if not self.are_kept(connection):
            raise VaultError(
                f"{self._database.name} lacks the table {notes.name}. Open the vault once as a "
                "database user who may create it."
            )
        values = {"noted_at": time.time_ns(), "content": content}
        insert = self._database.insert(notes).values(topic=topic, name=name, **values)
        connection.execute(
            insert.on_conflict_do_update(index_elements=["topic", "name"], set_=values)
        )
