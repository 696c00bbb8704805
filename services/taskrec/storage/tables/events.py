"""Recent events, the list of history files, and the leases that keep replaced files readable."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Index,
    Integer,
    String,
    Table,
    Text,
    TypeDecorator,
)

from taskrec.storage.tables import dataset_id, metadata


class Hash(TypeDecorator[int]):
    """An unsigned 64-bit number, shifted into SQL's signed range with its order kept."""

    impl = BigInteger
    cache_ok = True

    def process_bind_param(self, value: int | None, dialect: Dialect) -> int | None:
        return None if value is None else value - 2**63

    def process_result_value(self, value: int | None, dialect: Dialect) -> int | None:
        return None if value is None else value + 2**63


recent_events = Table(
    "recent_events",
    metadata,
    dataset_id(),
    Column("key", Hash, primary_key=True),
    Column("visitor", Hash, nullable=False),
    Column("session", Hash, nullable=False),
    Column("timestamp", BigInteger, nullable=False),
    Column("arrival", BigInteger, nullable=False),
    Column("user_id", Text),
    Column("session_id", Text),
    Column("url", Text),
    Column("action", Text),
    Column("event_id", Text),
    Column("is_request", Boolean, nullable=False),
    Column("arrived", BigInteger, nullable=False),
    Index("ix_recent_events_session", "dataset_id", "visitor", "session"),
)

history_files = Table(
    "history_files",
    metadata,
    dataset_id(),
    Column("name", String(32), primary_key=True),
    Column("format", Integer, nullable=False),
    Column("events", BigInteger, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("first_visitor", Hash, nullable=False),
    Column("last_visitor", Hash, nullable=False),
    Column("first_time", BigInteger, nullable=False),
    Column("last_time", BigInteger, nullable=False),
    Column("has_ids", Boolean, nullable=False),
    Column("days", Text, nullable=False, comment="JSON: pairs of a day since 1970 and its number of events"),
)

leases = Table(
    "leases",
    metadata,
    dataset_id(),
    Column("id", String(32), primary_key=True),
    Column("expires", BigInteger, nullable=False),
    Column("files", Text, nullable=False, comment="names, with spaces between"),
)
