"""Values that are known to be secret, and where they recur."""

from collections.abc import ItemsView, Mapping

from gatewayd.secrets.finding import Finding, merged


class Values:
    """Values, each with the name of its rule. Immutable, and equal when the contents are."""

    def __init__(self, values: Mapping[bytes, str]) -> None:
        self._rules = dict(values)
        self._hash = hash(frozenset(self._rules.items()))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Values) and self._rules == other._rules

    def __len__(self) -> int:
        return len(self._rules)

    def items(self) -> ItemsView[bytes, str]:
        return self._rules.items()

    def find(self, data: bytes) -> list[Finding]:
        findings = []
        for value, rule in self._rules.items():
            start = data.find(value)
            while start >= 0:
                findings.append(Finding(start, start + len(value), rule, bare=True))
                start = data.find(value, start + len(value))
        return merged(findings)


def secret_values(content: bytes, *, listed: bool) -> dict[bytes, str]:
    """The values worth knowing in an env file, or in a file that `secrets.values_from` lists."""
    pairs = [line.partition(b"=") for line in content.splitlines()]
    named = (b"secret", b"pass", b"token", b"key")
    values = [value.strip(b"\"' ") for name, _, value in pairs if any(word in name.lower() for word in named)]
    if listed and len(content.split()) == 1 and not values:
        values = content.split()
    return {value: "known-value" for value in values if len(value) >= 12}
