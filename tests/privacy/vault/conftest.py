from pathlib import Path

import pytest
import sqlalchemy as sa


@pytest.fixture
def released_url(database_url):
    """A database of each kind, with the tables and rows of format-1-people.db."""
    file = Path(__file__).with_name("format-1-people.db")
    source = sa.create_engine(f"sqlite:///file:{file}?mode=ro&uri=true", poolclass=sa.NullPool)
    target = sa.create_engine(
        database_url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool
    )
    (tables := sa.MetaData()).reflect(source)
    with source.connect() as old, target.begin() as new:
        for table in tables.sorted_tables:
            for column in table.columns:
                column.type = column.type.as_generic()
            table.create(new)
            if rows := old.execute(table.select()).mappings().all():
                new.execute(table.insert(), rows)
    return database_url
