"""Records as a DuckDB table, for SQL and for the report. Needs the extra `audit`."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path

import duckdb

from gatewayd.errors import SetupError

_POLICY = "STRUCT(name VARCHAR, digest VARCHAR)"
_TYPES = {
    "TIMESTAMP": "time",
    "BIGINT": "seq lines bytes entries matches count",
    "UBIGINT": "device inode",
    "VARCHAR": "log operation outcome reason rule caller auth session call_id path resolved_path pattern glob sha256 "
    "state result hostname",
    "BOOLEAN": "host",
    "BIGINT[][]": "ranges",
    "VARCHAR[]": "masked problems",
    _POLICY: "policy",
    f"{_POLICY}[]": "policies",
}
_COLUMNS = {name: kind for kind, names in _TYPES.items() for name in names.split()}


@contextmanager
def database(lines: Iterable[bytes]) -> Iterator[duckdb.DuckDBPyConnection]:
    """A private database whose table `audit` holds these records. It can reach no file or network."""
    with tempfile.TemporaryDirectory(prefix="gatewayd-") as folder:
        rest = iter(lines)
        with Path(folder, "records").open("wb") as file:
            while batch := list(islice(rest, 10_000)):
                file.write(b"\n".join([*batch, b""]))
        with duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": folder}) as db:
            source = "read_json(?, format = 'newline_delimited', columns = ?, ignore_errors = true)"
            db.execute(f"CREATE TABLE audit AS FROM {source}", [file.name, _COLUMNS])
            db.execute("SET enable_external_access = false")
            try:
                yield db
            except duckdb.Error as error:
                raise SetupError(str(error)) from None
