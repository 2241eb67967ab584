"""One self-contained HTML page about a log. Needs the extra `audit`."""

import time
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import jinja2

from gatewayd.audit.tools.analysis import database
from gatewayd.audit.tools.verify import Report
from gatewayd.display import printable, timestamp

PROBED_PATHS = 5
_BARS = 72
_STEPS = (1, 10, 60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400, 30 * 86_400, 365 * 86_400)

_COLUMNS = (
    "time", "log", "seq", "operation", "outcome", "reason", "caller", "session", "user", "path", "resolved_path", "to",
    "host", "lines", "bytes", "masked", "unmasked", "count", "command", "network", "status", "policy", "policies",
    "result", "problems",
)  # fmt: skip
# An agent could otherwise fill the page, and memory, with long paths. The hash keeps different ones apart.
_SHORT = "if(strlen({0}) > 300, {0}[:100] || '…' || md5({0})[:8] || '…' || {0}[-100:], {0}) AS {0}"
_SHORTENED = "* REPLACE ({})".format(", ".join(map(_SHORT.format, ("path", "resolved_path", '"to"'))))

# A grep's records for its files are releases, not requests. A folded record stands for `count` of them.
_VIEWS = """
    CREATE VIEW records AS
    SELECT *, coalesce(resolved_path, path) AS place, coalesce(count, 1) AS n,
           reason IN ('denied', 'outside_workspace', 'hard_link') AS barred,
           outcome = 'granted' AND (lines IS NOT NULL OR operation IN ('read', 'read_image')) AS released,
           outcome = 'granted' AND operation IN ('write', 'move', 'remove') AS changed
    FROM audit;
    CREATE VIEW requests AS FROM records
    WHERE outcome IS NOT NULL AND operation NOT IN ('run', 'exit') AND NOT (operation = 'grep' AND released)
"""
_GRANTED, _REFUSED = (f"coalesce(sum(n) FILTER (outcome = '{outcome}'), 0)" for outcome in ("granted", "refused"))
_SESSIONS = f"""
    CREATE TABLE sessions AS
    SELECT coalesce(caller, '(unknown)') AS caller, session, {_GRANTED} AS granted, {_REFUSED} AS refused,
           max(time) AS last
    FROM requests GROUP BY ALL
"""
_TABLES = {
    "Sessions that look like probing": f"""
        WITH probes AS (
            SELECT caller, session, count(*) AS paths, array_to_string(min(path, 3), '  ') AS examples
            FROM (SELECT caller, session, place, min(path) AS path FROM requests WHERE barred GROUP BY ALL)
            GROUP BY ALL HAVING paths >= {PROBED_PATHS} ORDER BY paths DESC LIMIT 100
        )
        SELECT p.caller, p.session, paths AS "paths refused", {_GRANTED} AS granted, examples AS "such as",
               max(time) AS last
        FROM requests r JOIN probes p ON (r.caller, r.session) IS NOT DISTINCT FROM (p.caller, p.session)
        GROUP BY ALL ORDER BY 3 DESC, 1, 2""",
    "Runs": """
        WITH runs AS (
            SELECT log, seq, time, operation, caller, session, "user", command, network,
                   lead(seq) OVER session AS next, lead(operation) OVER session = 'exit' AS ended,
                   lead(status) OVER session AS status
            FROM audit WHERE operation IN ('run', 'exit') WINDOW session AS (PARTITION BY log, session ORDER BY seq)
            QUALIFY operation = 'run' ORDER BY time DESC LIMIT 100
        )
        SELECT runs.time AS started, runs.caller, runs.session, runs."user",
               coalesce(array_to_string(runs.command, ' '), '(a mount)')[:200] AS command,
               if(runs.network, 'yes', 'no') AS network, count(DISTINCT place) AS "files changed",
               if(ended, coalesce(runs.status::VARCHAR, 'ended'), 'no end on record') AS exit
        FROM runs LEFT JOIN (SELECT log, seq, session, place FROM records WHERE changed) c
          ON c.log = runs.log AND c.session IS NOT DISTINCT FROM runs.session
         AND c.seq > runs.seq AND c.seq < coalesce(next, 1e18)
        GROUP BY ALL ORDER BY 1 DESC""",
    "Callers": """
        SELECT caller, count(session) AS sessions, sum(granted) AS granted, sum(refused) AS refused, max(last) AS last
        FROM sessions GROUP BY 1 ORDER BY sum(granted + refused) DESC, 1""",
    "Busiest sessions": """
        SELECT caller, session, granted, refused FROM sessions WHERE session IS NOT NULL
        ORDER BY granted + refused DESC, 1, 2""",
    "Most read": """
        SELECT resolved_path AS path, count(*) AS reads, sum(bytes) AS bytes FROM records WHERE released
        GROUP BY 1 ORDER BY 2 DESC, 1""",
    "Most refused": """
        SELECT place AS path, reason, sum(n) AS refused FROM requests WHERE outcome = 'refused' AND place <> ''
        GROUP BY ALL ORDER BY 3 DESC, 1""",
    "Refusals by reason": """
        SELECT reason, sum(n) AS refused FROM requests WHERE reason <> '' GROUP BY 1 ORDER BY 2 DESC, 1""",
    "Host reads": """
        SELECT resolved_path AS path, caller, count(*) AS reads FROM records WHERE host AND released
        GROUP BY ALL ORDER BY 3 DESC, 1""",
    "Files with masked credentials": """
        SELECT resolved_path AS path, array_to_string(masked, ', ') AS rules, count(*) AS reads FROM audit
        WHERE masked IS NOT NULL GROUP BY ALL ORDER BY 3 DESC, 1""",
    "Credentials served unmasked": """
        SELECT resolved_path AS path, array_to_string(unmasked, ', ') AS rules, count(*) AS reads FROM audit
        WHERE unmasked IS NOT NULL GROUP BY ALL ORDER BY 3 DESC, 1""",
    "Policy changes": """
        WITH events AS (
            SELECT time, log, 'in force at start' AS event, unnest(policies) AS policy, NULL AS problem FROM audit
            WHERE operation = 'start'
            UNION ALL SELECT time, log, 'reload ' || result, policy, problems[1] FROM audit WHERE operation = 'reload'
        )
        SELECT time, event, policy.name AS policy, coalesce(problem, policy.digest[:16]) AS "digest or problem"
        FROM events
        QUALIFY event <> 'in force at start'
             OR policy.digest IS DISTINCT FROM lag(policy.digest) OVER (PARTITION BY policy.name ORDER BY time)
        ORDER BY time DESC""",
}
_WIDE = ("Sessions that look like probing", "Runs", "Policy changes")
_ROWS = 15

# The files of each caller and session that the tables name. A row of `named` without a session is a whole caller.
_FILES = """
    SELECT id, kind, path, times, count(*) OVER (PARTITION BY id, kind) AS files
    FROM (
        SELECT id, CASE WHEN changed THEN 'Changed' WHEN released THEN 'Read' ELSE 'Refused' END AS kind,
               CASE WHEN NOT changed THEN place WHEN operation = 'move' THEN place || ' → ' || "to"
                    WHEN operation = 'remove' THEN place || ' (removed)' ELSE place END AS path, sum(n) AS times
        FROM records JOIN named ON records.caller = named.caller AND {session}
        WHERE place IS NOT NULL AND (changed OR released OR outcome = 'refused') GROUP BY ALL
    )
    QUALIFY row_number() OVER (PARTITION BY id, kind ORDER BY times DESC, path) <= 50
    ORDER BY id, kind, times DESC, path
"""


class Table(NamedTuple):
    columns: list[str]
    rows: list[tuple[Any, ...]]
    more: bool


class Party(NamedTuple):
    """A caller, or one of its sessions, with a section of its own."""

    anchor: str
    files: dict[str, tuple[int, list[tuple[str, int]]]]
    """For read, changed and refused: how many files, and the commonest with their counts."""


def render(lines: Iterable[bytes], verified: Report, gaps: Sequence[str]) -> str:
    with database(lines, _COLUMNS, _SHORTENED) as db:
        db.execute(_VIEWS)
        db.execute(_SESSIONS)
        first, last, granted, refused = db.sql(
            f"SELECT min(time), max(time), {_GRANTED}, {_REFUSED} FROM requests"
        ).fetchall()[0]
        tables = {}
        for title, sql in _TABLES.items():
            rows = db.execute(f"{sql} LIMIT {_ROWS + 1}").fetchall()
            tables[title] = Table([column[0] for column in db.description], rows[:_ROWS], len(rows) > _ROWS)
        parties = _parties(db, tables.values())
        chart = _chart(db, first, last) if first else None
    templates = jinja2.Environment(autoescape=True, finalize=_shown, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return templates.from_string(Path(__file__).with_name("report.html").read_text()).render(
        verified=verified,
        made=timestamp(time.time_ns())[:19].replace("T", " "),
        span=(first, last),
        granted=granted,
        refused=refused,
        gaps=gaps,
        tables=tables,
        wide=_WIDE,
        parties=parties,
        chart=chart,
        probed=PROBED_PATHS,
    )


def _parties(db: duckdb.DuckDBPyConnection, tables: Iterable[Table]) -> dict[tuple[str, str | None], Party]:
    rows = [dict(zip(table.columns, row, strict=True)) for table in tables for row in table.rows]
    named = {(row["caller"], session) for row in rows if row.get("caller") for session in (None, row.get("session"))}
    ordered = sorted(named, key=lambda each: (each[0], each[1] or ""))
    parties = [Party(f"party-{number}", {}) for number in range(len(ordered))]
    db.execute("CREATE TABLE named (id INTEGER, caller VARCHAR, session VARCHAR)")
    for number, party in enumerate(ordered):
        db.execute("INSERT INTO named VALUES (?, ?, ?)", [number, *party])
    for session in ("named.session IS NULL", "records.session = named.session"):
        for number, kind, path, times, files in db.execute(_FILES.format(session=session)).fetchall():
            parties[number].files.setdefault(kind, (files, []))[1].append((path, times))
    return dict(zip(ordered, parties, strict=True))


def _chart(db: duckdb.DuckDBPyConnection, first: datetime, last: datetime) -> dict[str, Any]:
    step = next((step for step in _STEPS if (last - first).total_seconds() / step < _BARS), _STEPS[-1])
    sql = f"SELECT epoch_ms(time) // ? AS bar, {_GRANTED}, {_REFUSED} FROM requests GROUP BY 1 ORDER BY 1"
    rows = db.execute(sql, [step * 1000]).fetchall()
    bars = [(bar - rows[0][0], datetime.fromtimestamp(bar * step, UTC), *counts) for bar, *counts in rows]
    return {
        "bars": bars,
        "slots": max(24, rows[-1][0] - rows[0][0] + 1),
        "peak": max(g + r for _, g, r in rows),
        "step": step,
    }


def _shown(value: object) -> object:
    if isinstance(value, datetime):
        return value.strftime("%Y-%m-%d %H:%M:%S")
    if isinstance(value, int):
        return f"{value:,}"
    return printable(value) if isinstance(value, str) else "" if value is None else value
