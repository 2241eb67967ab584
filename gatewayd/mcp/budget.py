"""How much text one reply may hold, so that the client passes all of it to the model.

Clients cut a longer reply without telling the server, which would then count the lost lines as shown. The figures
leave room for a reply's notices. docs/runtimes.md has each client's limit.
"""

from typing import NamedTuple


class Budget(NamedTuple):
    bytes: int
    lines: int | None


DEFAULT = Budget(32_000, 1950)
_CODEX = Budget(10_000, DEFAULT.lines)
"""Codex cuts at 12,000 bytes unless it knows the model by name."""


def budget_for(client_name: str, max_output_bytes: int | None) -> Budget:
    """Whoever asks for more than the default knows that their client takes more, lines too."""
    if max_output_bytes:
        return Budget(max_output_bytes, DEFAULT.lines if max_output_bytes <= DEFAULT.bytes else None)
    return _CODEX if client_name.startswith("codex") else DEFAULT
