"""A policy author's own tests: NAME.test.yaml beside NAME.yaml."""

from collections.abc import Iterator, Sequence
from typing import Literal
from xml.etree import ElementTree

from msgspec import Struct
from pydantic import Field

from gatewayd.display import printable
from gatewayd.errors import PolicyError
from gatewayd.policy.disk import read_file
from gatewayd.policy.schema import Section, Size
from gatewayd.policy.yamlfile import YamlFile
from gatewayd.review.trial import Trial


class Case(Section):
    path: str
    expect: Literal[
        "allowed", "denied", "outside_workspace", "symlink", "hard_link", "not_regular", "invalid_argument",
        "unauthenticated",
    ]  # fmt: skip
    caller: str | None = None
    rule: str | None = None
    max_file_bytes: Size | None = None


class CaseFile(Section):
    cases: list[Case] = Field(min_length=1)


class Result(Struct):
    file: str
    line: int
    name: str
    failure: str | None


def run_cases(path: str, trial: Trial) -> Iterator[Result]:
    file = YamlFile(path, read_file(path))
    parsed = file.validate(CaseFile)
    if file.problems or not parsed:
        raise PolicyError(file.problems)
    for number, case in enumerate(parsed.cases):
        got = trial.judge(case.path, case.caller)
        failure = None
        if got.outcome != case.expect:
            failure = f"expected {case.expect}, got {got.outcome}" + (f" by the rule {got.rule}" if got.rule else "")
        elif case.rule not in (None, got.rule):
            failure = f"expected the rule {case.rule}, got {got.rule or 'none'}"
        elif case.max_file_bytes not in (None, got.max_file_bytes):
            failure = f"expected a cap of {case.max_file_bytes} bytes, got {got.max_file_bytes}"
        name = f"{case.path} is {case.expect}" + (f" for {case.caller}" if case.caller else "")
        yield Result(path, file.line("cases", number), name, failure)


def junit(results: Sequence[Result]) -> bytes:
    root = ElementTree.Element("testsuites")
    for file in dict.fromkeys(result.file for result in results):
        own = [result for result in results if result.file == file]
        counts = {"tests": str(len(own)), "failures": str(sum(result.failure is not None for result in own))}
        suite = ElementTree.SubElement(root, "testsuite", counts, name=printable(file))
        for result in own:
            place = {"classname": printable(file), "file": printable(file), "line": str(result.line)}
            case = ElementTree.SubElement(suite, "testcase", place, name=printable(result.name))
            if result.failure:
                ElementTree.SubElement(case, "failure", message=printable(result.failure))
    xml: bytes = ElementTree.tostring(root, "utf-8", xml_declaration=True)
    return xml
