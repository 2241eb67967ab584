"""What may be wrong with a pattern or a glob that found nothing. A hint follows from the request alone."""

import re

from gatewayd.display import quoted

_REGEX_SIGNS = re.compile(r"\w ?\| ?\w|\)\||\\[bdswBDSW.(\[]|\.[*+]|^\^|\$$|\[\^|\[\w-\w|\][*+?]|\(\?|\{\d+,\d*\}")
_CODE_SIGNS = re.compile(r"\w[(\[][^|]*[)\]]|.\$\w|^\$|\+\+")


def pattern_hint(pattern: str, use_regex: bool) -> str | None:
    if not use_regex and _REGEX_SIGNS.search(pattern):
        return "The pattern was taken as literal text. If it is a regular expression, pass use_regex=true."
    if use_regex and "\\" not in pattern and _CODE_SIGNS.search(pattern):
        return "In a regular expression ( [ $ and + are special. To find them as they are, leave out use_regex."
    return None


def glob_hint(glob: str, folder: str, absolute_folder: str) -> str | None:
    """`folder` is the walked one as results show it."""
    for start in (f"{absolute_folder}/", f"{folder}/"):
        if glob.startswith(start) and start != "./":
            return f"A glob is relative to `path`. Try {quoted(glob.removeprefix(start))}."
    if glob.startswith(("/", "~/")):
        return "A glob is relative to `path`, never absolute. Give the folder as `path`."
    if "{" not in glob and len(several := re.split(r" *[,;|] *| +(?=\*)", glob)) > 1:
        return f"Several globs go in braces. Try {quoted('{' + ','.join(several) + '}')}."
    if re.search(r"(?<!\\)\[", glob):
        plain = re.sub(r"(?<!\\)[\[\]]", r"\\\g<0>", glob)
        return f"In a glob, [...] stands for one character. For brackets in a name, try {quoted(plain)}."
    if re.fullmatch(r"\.\w+", glob):
        return f"A glob matches whole names. Try {quoted('*' + glob)}."
    if re.match(r"[\w-]+/.", glob):
        return f"A glob with a slash starts at `path`. For any depth, try {quoted('**/' + glob)}."
    return None
