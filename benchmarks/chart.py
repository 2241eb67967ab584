"""The main rows, as an SVG chart."""

from html import escape
from math import log10

_LEFT, _WIDTH, _STEP = 400, 420, 20


def _x(ratio):
    return _LEFT + (log10(min(max(ratio, 0.005), 20)) - log10(0.005)) / log10(4000) * _WIDTH


def _plain(text):
    return escape(text.replace("`", ""))


def chart(rows):
    rows = [row for row in rows if row.goal and row.base and row.unit == "ms"]
    height = _STEP * len(rows) + 60
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 980 {height}" font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="10" y="18">Time as a multiple of the baseline; left is faster.</text>',
    ]
    for mark in (0.01, 0.1, 1, 10):
        parts.append(f'<path d="M{_x(mark):.0f} 28V{height - 26}" stroke="{"#555" if mark == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{_x(mark):.0f}" y="{height - 10}" text-anchor="middle">{mark:g}x</text>')
    for number, row in enumerate(rows):
        y = 42 + number * _STEP
        parts += [
            f'<text x="{_LEFT - 8}" y="{y + 4}" text-anchor="end">{_plain(row.work)}</text>',
            f'<path d="M{_x(1):.0f} {y}H{_x(row.ratio):.0f}" stroke="#3572b0" stroke-width="10"/>',
            f'<text x="{_LEFT + _WIDTH - 10}" y="{y + 4}">{row.ratio:.2g}x {_plain(row.against)}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
