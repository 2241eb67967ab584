"""One self-contained HTML page about a log. Needs the extra `audit`."""

import time
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import duckdb
import jinja2

from gatewayd.audit.analysis import database
from gatewayd.audit.verify import Report
from gatewayd.display import printable, timestamp

PROBED_PATHS = 5
_BARS = 72
_STEPS = (1, 10, 60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400, 30 * 86_400, 365 * 86_400)

# A grep's records for its files are releases, not requests. A folded record stands for `count` refusals.
_VIEW = """
    CREATE VIEW requests AS
    SELECT *, coalesce(resolved_path, path) AS place, coalesce(count, 1) AS n,
           reason IN ('denied', 'outside_workspace', 'hard_link') AS barred
    FROM audit WHERE outcome IS NOT NULL AND NOT (operation = 'grep' AND lines IS NOT NULL)
"""
_GRANTED, _REFUSED = (f"coalesce(sum(n) FILTER (outcome = '{outcome}'), 0)" for outcome in ("granted", "refused"))
_TABLES = {
    "Sessions that look like probing": f"""
        SELECT caller, session, count(DISTINCT place) FILTER (barred) AS "paths refused", {_GRANTED} AS granted,
               array_to_string(min(DISTINCT path, 3) FILTER (barred), '  ') AS "such as", max(time) AS last
        FROM requests GROUP BY ALL HAVING "paths refused" >= {PROBED_PATHS} ORDER BY 3 DESC, 1, 2""",
    "Callers": f"""
        SELECT coalesce(caller, '(unknown)') AS caller, count(DISTINCT session) AS sessions, {_GRANTED} AS granted,
               {_REFUSED} AS refused, max(time) AS last
        FROM requests GROUP BY ALL ORDER BY granted + refused DESC, 1""",
    "Refusals by reason": """
        SELECT reason, sum(n) AS refused FROM requests WHERE reason <> '' GROUP BY 1 ORDER BY 2 DESC, 1""",
    "Most read": """
        SELECT resolved_path AS path, count(*) AS reads, sum(bytes) AS bytes FROM audit WHERE lines IS NOT NULL
        GROUP BY 1 ORDER BY 2 DESC, 1""",
    "Most refused": """
        SELECT place AS path, reason, count(*) AS refused FROM requests WHERE outcome = 'refused' AND place <> ''
        GROUP BY ALL ORDER BY 3 DESC, 1""",
    "Host reads": """
        SELECT resolved_path AS path, caller, count(*) AS reads FROM audit WHERE host AND lines IS NOT NULL
        GROUP BY ALL ORDER BY 3 DESC, 1""",
    "Files with masked credentials": """
        SELECT resolved_path AS path, array_to_string(masked, ', ') AS rules, count(*) AS reads FROM audit
        WHERE masked IS NOT NULL GROUP BY ALL ORDER BY 3 DESC, 1""",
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
_ROWS = 15


def render(lines: Iterable[bytes], verified: Report) -> str:
    with database(lines) as db:
        db.execute(_VIEW)
        first, last, granted, refused = db.sql(
            f"SELECT min(time), max(time), {_GRANTED}, {_REFUSED} FROM requests"
        ).fetchall()[0]
        tables = {}
        for title, sql in _TABLES.items():
            rows = db.execute(f"{sql} LIMIT {_ROWS + 1}").fetchall()
            tables[title] = [column[0] for column in db.description], rows[:_ROWS], len(rows) > _ROWS
        chart = _chart(db, first, last) if first else None
    templates = jinja2.Environment(autoescape=True, finalize=_shown, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return templates.from_string(Path(__file__).with_name("report.html").read_text()).render(
        verified=verified,
        made=timestamp(time.time_ns())[:19].replace("T", " "),
        span=(first, last),
        granted=granted,
        refused=refused,
        tables=tables,
        chart=chart,
        probed=PROBED_PATHS,
    )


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
