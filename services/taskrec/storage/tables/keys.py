"""API keys. A revoked key keeps its row, so that revoking the last one does not open the server."""

from sqlalchemy import BigInteger, Column, Integer, String, Table, Text

from taskrec.storage.tables import metadata

keys = Table(
    "api_keys",
    metadata,
    Column("id", String(16), primary_key=True),
    Column("digest", String(64), nullable=False, unique=True, comment="the secret's SHA-256"),
    Column("name", Text, nullable=False),
    Column("scope", Integer, nullable=False),
    Column("datasets", Text, nullable=False, comment="names with spaces between them; empty means all"),
    Column("created", BigInteger, nullable=False),
    Column("revoked", BigInteger),
)
