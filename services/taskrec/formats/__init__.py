"""Readers of the files that people have, and writers of the files that they get back."""

from taskrec.formats.directory import read_directory
from taskrec.formats.log import Log, open_log
from taskrec.formats.options import FIELDS, FORMATS, ReadOptions
from taskrec.formats.requests import read_requests
from taskrec.formats.rows import SCHEMA
from taskrec.formats.table import EVENT_COLUMNS
from taskrec.formats.writing import EXPORT_FORMATS, replacing, write_events, write_table

__all__ = [
    "EVENT_COLUMNS",
    "EXPORT_FORMATS",
    "FIELDS",
    "FORMATS",
    "SCHEMA",
    "Log",
    "ReadOptions",
    "open_log",
    "read_directory",
    "read_requests",
    "replacing",
    "write_events",
    "write_table",
]
