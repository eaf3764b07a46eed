"""The stored format."""

from repscope.results.files import atomic, open, save
from repscope.results.provenance import settings, stamp
from repscope.results.tables import table, write_csv

__all__ = ["atomic", "open", "save", "settings", "stamp", "table", "write_csv"]
