"""Datasets, their directories, and what outlives them."""

from sqlalchemy import BigInteger, Column, LargeBinary, String, Table

from taskrec.storage.tables import dataset_id, metadata

datasets = Table(
    "datasets",
    metadata,
    Column("id", String(32), primary_key=True),
    Column("name", String(64), nullable=False, unique=True),
    Column("created", BigInteger, nullable=False),
    Column("last_arrival", BigInteger, nullable=False),
    Column("retention", BigInteger, nullable=False, comment="0 keeps events for ever"),
    Column("last_erasure", BigInteger),
    Column("secret", String(64), nullable=False),
)

directories = Table(
    "directories",
    metadata,
    dataset_id(),
    Column("revision", String(32), nullable=False),
    Column("complete", LargeBinary, nullable=False, comment="JSON: a demand for each pattern, or null"),
    Column("singles", LargeBinary, nullable=False, comment="JSON: a demand or null for each pattern"),
)

# These two go by a dataset's name, so that an erasure holds after the dataset is deleted or replaced.
secrets = Table(
    "secrets",
    metadata,
    Column("dataset", String(64), primary_key=True),
    Column("secret", String(64), primary_key=True),
)

tombstones = Table(
    "tombstones",
    metadata,
    Column("dataset", String(64), primary_key=True),
    Column("user_hash", String(32), primary_key=True),
    Column("erased", BigInteger, nullable=False),
    Column("event_keys", LargeBinary, nullable=False, comment="of erased events that came with an id"),
)
