"""Brings a database's tables up to date."""

import pkgutil
from importlib import import_module

from taskrec.storage import tables
from taskrec.storage.database import Database


def migrate(database: Database) -> None:
    for module in pkgutil.iter_modules(tables.__path__):
        import_module(f"{tables.__name__}.{module.name}")
    if database.is_sqlite:
        with database.engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA journal_mode=WAL")
    with database.write() as connection:
        if not database.is_sqlite:
            connection.exec_driver_sql("SELECT pg_advisory_xact_lock(7461)")
        tables.metadata.create_all(connection)
