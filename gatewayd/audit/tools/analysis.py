"""Records as a DuckDB table, for SQL and for the report. Needs the extra `audit`."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from gatewayd.audit.tools.columns import COLUMNS
from gatewayd.errors import SetupError
from gatewayd.limits import MIB

MEMORY_BYTES = 192 * MIB
"""DuckDB's share. What does not fit goes to a temporary folder."""
_LOAD_BYTES = 32 * MIB
_SOURCE = "read_json(?, format = 'newline_delimited', columns = ?, ignore_errors = true)"


@contextmanager
def database(
    lines: Iterable[bytes], names: Iterable[str] = COLUMNS, selection: str = "*"
) -> Iterator[duckdb.DuckDBPyConnection]:
    """A private database whose table `audit` holds these columns of these records. It can reach no file or network.

    `selection` is an SQL select list that may replace columns as they are loaded.
    """
    settings: dict[str, str | bool | int | float | list[str]] = {
        "autoinstall_known_extensions": False,
        "memory_limit": f"{MEMORY_BYTES}B",
        "threads": 1,  # Each has buffers of its own.
    }
    with tempfile.TemporaryDirectory(prefix="gatewayd-") as folder:
        try:
            with duckdb.connect(config={**settings, "temp_directory": folder}) as db:
                _load(db, iter(lines), {name: COLUMNS[name] for name in names}, selection, Path(folder, "part"))
                db.execute("SET enable_external_access = false")
                yield db
        except duckdb.Error as error:
            raise SetupError(str(error)) from None


def _load(
    db: duckdb.DuckDBPyConnection, lines: Iterator[bytes], types: dict[str, str], selection: str, part: Path
) -> None:
    columns = ", ".join(f'"{name}" {kind}' for name, kind in types.items())
    db.execute(f"CREATE TABLE audit ({columns})")
    size = _LOAD_BYTES
    while size >= _LOAD_BYTES:
        size = 0
        with part.open("wb", MIB) as file:
            for line in lines:
                if (size := size + file.write(line + b"\n")) >= _LOAD_BYTES:
                    break
        db.execute(f"INSERT INTO audit SELECT {selection} FROM {_SOURCE}", [str(part), types])
