"""The rules, as data. Each YAML file here explains itself."""

from importlib.resources import files
from typing import Any

import re2
import yaml


def load(name: str) -> dict[str, Any]:
    content = files(__name__).joinpath(f"{name}.yaml").read_bytes()
    return dict(yaml.load(content, getattr(yaml, "CSafeLoader", yaml.SafeLoader)))


def regex(expression: str) -> re2._Regexp:
    """RE2 takes linear time, whatever a rule says and whatever the text is. Here it matches bytes, not characters."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    return re2.compile(expression.encode(), options)
