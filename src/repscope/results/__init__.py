"""The stored format."""

from repscope.results.files import WriteError, atomic, open, open_numbers, save, writing
from repscope.results.provenance import settings, stamp
from repscope.results.tables import table, write_csv

__all__ = [
    "WriteError",
    "atomic",
    "open",
    "open_numbers",
    "save",
    "settings",
    "stamp",
    "table",
    "write_csv",
    "writing",
]
