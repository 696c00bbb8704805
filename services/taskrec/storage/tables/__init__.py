"""The SQL schema, in one module for each subject. Times are microseconds since 1970."""

from sqlalchemy import Column, ForeignKey, MetaData, String

metadata = MetaData()


def dataset_id(*, primary_key: bool = True) -> Column[str]:
    """Ties a row to its dataset, so that it goes when the dataset does."""
    owner = ForeignKey("datasets.id", ondelete="CASCADE")
    return Column("dataset_id", String(32), owner, primary_key=primary_key, nullable=False)
