"""The first tables. A released migration never changes: add another, and raise `schema.REVISION`."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def _dataset_id() -> sa.Column[str]:
    return sa.Column(
        "dataset_id", sa.String(32), sa.ForeignKey("datasets.id", ondelete="CASCADE"), nullable=False
    )


def upgrade() -> None:
    op.create_table(
        "api_keys",
        sa.Column("id", sa.String(16), nullable=False),
        sa.Column("digest", sa.String(64), nullable=False, comment="the secret's SHA-256"),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("scope", sa.Integer(), nullable=False),
        sa.Column(
            "datasets", sa.Text(), nullable=False, comment="names with spaces between them; empty means all"
        ),
        sa.Column("created", sa.BigInteger(), nullable=False),
        sa.Column("revoked", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("digest"),
    )
    op.create_table(
        "datasets",
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("name", sa.String(64), nullable=False),
        sa.Column("created", sa.BigInteger(), nullable=False),
        sa.Column("last_arrival", sa.BigInteger(), nullable=False),
        sa.Column("retention", sa.BigInteger(), nullable=False, comment="0 keeps events for ever"),
        sa.Column("last_erasure", sa.BigInteger(), nullable=True),
        sa.Column("secret", sa.String(64), nullable=False),
        sa.Column(
            "epoch",
            sa.BigInteger(),
            nullable=False,
            comment="rises to void the files that are not yet published",
        ),
        sa.PrimaryKeyConstraint("id"),
        sa.UniqueConstraint("name"),
    )
    op.create_table(
        "discarded_folders",
        sa.Column(
            "id", sa.String(32), nullable=False, comment="of a dataset that is deleted, or being restored"
        ),
        sa.Column("due", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("id"),
    )
    op.create_table(
        "secrets",
        sa.Column("dataset", sa.String(64), nullable=False),
        sa.Column("secret", sa.String(64), nullable=False),
        sa.PrimaryKeyConstraint("dataset", "secret"),
    )
    op.create_table(
        "tombstones",
        sa.Column("dataset", sa.String(64), nullable=False),
        sa.Column("user_hash", sa.String(32), nullable=False),
        sa.Column("erased", sa.BigInteger(), nullable=False),
        sa.Column(
            "event_keys",
            sa.LargeBinary(),
            nullable=False,
            comment="of erased events that their time may not betray",
        ),
        sa.PrimaryKeyConstraint("dataset", "user_hash"),
    )
    op.create_table(
        "block_lists",
        _dataset_id(),
        sa.Column("revision", sa.String(32), nullable=False),
        sa.Column("patterns", sa.Text(), nullable=False, comment="one on each line"),
        sa.PrimaryKeyConstraint("dataset_id"),
    )
    op.create_table(
        "directories",
        _dataset_id(),
        sa.Column("revision", sa.String(32), nullable=False),
        sa.Column(
            "complete", sa.LargeBinary(), nullable=False, comment="JSON: a demand for each pattern, or null"
        ),
        sa.Column(
            "singles", sa.LargeBinary(), nullable=False, comment="JSON: a demand or null for each pattern"
        ),
        sa.PrimaryKeyConstraint("dataset_id"),
    )
    op.create_table(
        "history_files",
        _dataset_id(),
        sa.Column("name", sa.String(32), nullable=False),
        sa.Column("format", sa.Integer(), nullable=False),
        sa.Column("events", sa.BigInteger(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("first_visitor", sa.BigInteger(), nullable=False),
        sa.Column("last_visitor", sa.BigInteger(), nullable=False),
        sa.Column("first_time", sa.BigInteger(), nullable=False),
        sa.Column("last_time", sa.BigInteger(), nullable=False),
        sa.Column("has_ids", sa.Boolean(), nullable=False),
        sa.Column(
            "days",
            sa.Text(),
            nullable=False,
            comment="JSON: pairs of a day since 1970 and its number of events",
        ),
        sa.PrimaryKeyConstraint("dataset_id", "name"),
    )
    op.create_table(
        "jobs",
        _dataset_id(),
        sa.Column("id", sa.String(64), nullable=False),
        sa.Column("kind", sa.Integer(), nullable=False),
        sa.Column("state", sa.Integer(), nullable=False),
        sa.Column("request", sa.LargeBinary(), nullable=False),
        sa.Column("stage", sa.Text(), nullable=False),
        sa.Column("progress", sa.Float(), nullable=False),
        sa.Column("error", sa.Text(), nullable=False),
        sa.Column("created", sa.BigInteger(), nullable=False),
        sa.Column("ended", sa.BigInteger(), nullable=True),
        sa.Column("runner", sa.String(32), nullable=True),
        sa.Column("heartbeat", sa.BigInteger(), nullable=True),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("evaluation", sa.LargeBinary(), nullable=True, comment="a taskrec.v1.Evaluation"),
        sa.PrimaryKeyConstraint("dataset_id", "id"),
    )
    op.create_index("ix_jobs_state", "jobs", ["state"])
    op.create_table(
        "leases",
        _dataset_id(),
        sa.Column("id", sa.String(32), nullable=False),
        sa.Column("expires", sa.BigInteger(), nullable=False),
        sa.Column("files", sa.Text(), nullable=False, comment="names, with spaces between"),
        sa.PrimaryKeyConstraint("dataset_id", "id"),
    )
    op.create_table(
        "recent_events",
        _dataset_id(),
        sa.Column("key", sa.BigInteger(), nullable=False),
        sa.Column("visitor", sa.BigInteger(), nullable=False),
        sa.Column("session", sa.BigInteger(), nullable=False),
        sa.Column("timestamp", sa.BigInteger(), nullable=False),
        sa.Column("arrival", sa.BigInteger(), nullable=False),
        sa.Column("user_id", sa.Text(), nullable=True),
        sa.Column("session_id", sa.Text(), nullable=True),
        sa.Column("url", sa.Text(), nullable=True),
        sa.Column("action", sa.Text(), nullable=True),
        sa.Column("event_id", sa.Text(), nullable=True),
        sa.Column("is_request", sa.Boolean(), nullable=False),
        sa.Column("arrived", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("dataset_id", "key"),
    )
    op.create_index("ix_recent_events_session", "recent_events", ["dataset_id", "visitor", "session"])
    op.create_table(
        "refusals",
        _dataset_id(),
        sa.Column("reason", sa.String(40), nullable=False),
        sa.Column("rejected", sa.Boolean(), nullable=False),
        sa.Column("events", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("dataset_id", "reason", "rejected"),
    )
    op.create_table(
        "training_settings",
        _dataset_id(),
        sa.Column("settings", sa.LargeBinary(), nullable=False, comment="a taskrec.v1.TrainingSettings"),
        sa.PrimaryKeyConstraint("dataset_id"),
    )
    op.create_table(
        "versions",
        _dataset_id(),
        sa.Column("version", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("folder", sa.String(32), nullable=False),
        sa.Column("state", sa.Integer(), nullable=False),
        sa.Column("pinned", sa.Boolean(), nullable=False),
        sa.Column("created", sa.BigInteger(), nullable=False),
        sa.Column("snapshot_time", sa.BigInteger(), nullable=False),
        sa.Column("last_arrival", sa.BigInteger(), nullable=False),
        sa.Column("announced", sa.BigInteger(), nullable=True, comment="when servers were told to load it"),
        sa.Column("went_live", sa.BigInteger(), nullable=True),
        sa.Column("tried_arrival", sa.BigInteger(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
        sa.Column("description", sa.LargeBinary(), nullable=False, comment="a taskrec.v1.Version"),
        sa.PrimaryKeyConstraint("dataset_id", "version"),
    )
