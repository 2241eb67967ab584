"""The fields of records as the columns of a table, with their SQL types. They follow from the events' own types."""

from msgspec import inspect

from gatewayd.audit.events import Prune, Recover, Resume, RotateKey
from gatewayd.model.events import Access, Reload, Run, Start

_PLAIN = {inspect.StrType: "VARCHAR", inspect.IntType: "BIGINT", inspect.BoolType: "BOOLEAN"}


def _sql_type(kind: inspect.Type) -> str:
    match kind:
        case inspect.UnionType(types=(inner, _)):
            return _sql_type(inner)
        case inspect.CollectionType(item_type=inner):
            return f"{_sql_type(inner)}[]"
        case inspect.StructType(fields=fields):
            return f"STRUCT({', '.join(f'{field.name} {_sql_type(field.type)}' for field in fields)})"
    return _PLAIN[type(kind)]


COLUMNS = {"time": "TIMESTAMP", "log": "VARCHAR", "seq": "BIGINT"}
for _event in inspect.multi_type_info([Access, Run, Start, Reload, Recover, Resume, RotateKey, Prune]):
    assert isinstance(_event, inspect.StructType)
    COLUMNS |= {field.name: _sql_type(field.type) for field in _event.fields}
COLUMNS |= {"device": "UBIGINT", "inode": "UBIGINT"}
