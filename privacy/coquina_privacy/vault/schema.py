"""The stored format. A change here needs a new version and a tested migration."""

from sqlalchemy import BigInteger, Column, Integer, LargeBinary, MetaData, Table, Text

# In format 1 the master key seals the key check and the clients' keys. The first rotation moves
# them under the ring key, which the master key seals, and that is format 2.
FIRST_FORMAT, FORMAT_VERSION = 1, 2

metadata = MetaData()

header = Table(
    "coquina_vault",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("format", Integer, nullable=False),
    Column("key_check", LargeBinary, nullable=False),
)

clients = Table(
    "coquina_clients",
    metadata,
    Column("client", Text, primary_key=True),
    # New after an erasure, which tells other processes to drop the keys they remember.
    Column("key_id", LargeBinary, nullable=False),
    Column("wrapped_key", LargeBinary, nullable=False),
    Column("sealed_salt", LargeBinary, nullable=False),
)

tokens = Table(
    "coquina_tokens",
    metadata,
    Column("client", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("kind", Text, nullable=False),
    Column("token", Text, nullable=False, unique=True),
    Column("sealed", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

records = Table(
    "coquina_records",
    metadata,
    Column("client", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("store", Text, nullable=False),
    Column("saved_at", BigInteger, nullable=False),
    Column("sealed", LargeBinary, nullable=False),
    sqlite_with_rowid=False,
)

# Which personal values a record or token holds. `holder` is its digest.
mentions = Table(
    "coquina_mentions",
    metadata,
    Column("client", Text, primary_key=True),
    Column("digest", LargeBinary, primary_key=True),
    Column("holder", LargeBinary, primary_key=True),
    sqlite_with_rowid=False,
)

reveals = Table(
    "coquina_reveals",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("client", Text, nullable=False),
    Column("revealed_at", BigInteger, nullable=False),
    Column("count", Integer, nullable=False),
)

# What the vault notes about itself. A database that lacks it gains it when it is first opened.
notes = Table(
    "coquina_notes",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("name", Text, primary_key=True),
    Column("noted_at", BigInteger, nullable=False),
    Column("content", LargeBinary, nullable=False),
)
