"""Data frames as Arrow IPC. The SDK depends on no frame library: it uses the frame's own."""

import io
from typing import Any

from taskrec_client.events import FIELDS


def library_of(value: object) -> str | None:
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    return (
        min(libraries & {"pandas", "polars", "pyarrow"}, default=None) if hasattr(value, "columns") else None
    )


def event_columns(frame: Any) -> Any:
    """The frame's event columns as a Polars or Arrow table, or as dicts where Arrow cannot hold them."""
    library = library_of(frame)
    if library == "polars":
        frame = frame.lazy().collect()
    names = [
        name for name in FIELDS if name in (frame.column_names if library == "pyarrow" else frame.columns)
    ]
    if not names:
        return [{}] * len(frame)
    if library != "pandas":
        return frame.select(names)
    try:
        import pyarrow

        return pyarrow.Table.from_pandas(frame[names], preserve_index=False)
    except (ImportError, TypeError, ValueError, OverflowError):
        return frame[names].to_dict("records")  # A column of mixed types is judged row by row.


def ipc_of(table: Any) -> bytes:
    sink = io.BytesIO()
    if library_of(table) == "polars":
        table.write_ipc_stream(sink)
    else:
        import pyarrow

        with pyarrow.ipc.new_stream(sink, table.schema) as writer:
            writer.write(table)
    return sink.getvalue()
