"""YAML as plain lists, mappings and text, with the place of every key and value.

Scalars stay as they were typed, and the key that they stand under decides what they mean. So `NO` is Norway, `1.10` is
not 1.1, and `007` keeps its zeros.
"""

import codecs
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from gatekeeper.contract.diagnostics import Findings, Where

MAX_CONTRACT_BYTES = 4 * 2**20
MAX_CONTRACT_VALUES = 200_000
MAX_CONTRACT_DEPTH = 32


class _TooBig(Exception):
    pass


def read_text(path: Path, most_bytes: int) -> str:
    """A text file in whichever encoding an editor saved it. Raises OSError, or ValueError with the cause."""
    with path.open("rb") as file:
        data = file.read(most_bytes + 1)
    if len(data) > most_bytes:
        raise ValueError(f"it is larger than the limit of {most_bytes:,} bytes")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8, and its encoding cannot be told; save it as UTF-8") from None


def parse_yaml(text: str, findings: Findings) -> dict[str, Any] | None:
    """None, with a finding, where the text is not one YAML mapping."""
    try:
        root = YAML(typ="safe", pure=True).compose(text)
        if isinstance(root, MappingNode):
            parsed: dict[str, Any] = _Converter(text, findings).convert(root, ())
            return parsed
        findings.add((), "not_a_contract", "the file holds no keys", "start with name, version, owner and fields")
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = "".join(text.splitlines()[mark.line : mark.line + 1])
        hint = (
            "indent with spaces, not tabs"
            if "\t" in line
            else "check the indentation, and quote text that holds : # [ { or ,"
        )
        findings.add_at(
            (mark.line + 1, mark.column + 1), "bad_yaml", f"{error.context or ''} {error.problem}".strip(), hint
        )
    except YAMLError as error:
        findings.add((), "bad_yaml", str(error).splitlines()[0], "save the file as plain UTF-8 text")
    except (_TooBig, RecursionError):
        limits = f"{MAX_CONTRACT_VALUES:,} values or {MAX_CONTRACT_DEPTH} levels"
        findings.add((), "too_large", f"with its aliases expanded the contract exceeds {limits}", "use fewer aliases")
    return None


def _place(node: Node) -> tuple[int, int]:
    return node.start_mark.line + 1, node.start_mark.column + 1


class _Converter:
    def __init__(self, text: str, findings: Findings) -> None:
        self._lines = text.split("\n")
        self._findings = findings
        self._budget = MAX_CONTRACT_VALUES

    def convert(self, node: Node, where: Where) -> Any:
        self._spend(len(where))
        self._findings.values[where] = _place(node)
        if isinstance(node, SequenceNode):
            return [self.convert(item, (*where, index)) for index, item in enumerate(node.value)]
        if not isinstance(node, MappingNode):
            return None if str(node.tag).endswith(":null") else node.value
        converted = {}
        for name, (key, value) in self._entries(node, len(where)).items():
            # Under `fields`, a key is a field's name, and a header such as x-request-id is a fair one.
            if name.startswith("x-") and where[-1:] != ("fields",):
                continue
            self._findings.keys[*where, name] = _place(key)
            if str(value.tag).endswith(":null") and not value.value:
                self._report_empty(key)
            else:
                converted[name] = self.convert(value, (*where, name))
        return converted

    def _entries(self, node: MappingNode, depth: int) -> dict[str, tuple[Node, Node]]:
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            self._spend(depth)
            sources = value.value if isinstance(value, SequenceNode) else [value]
            if key.tag.endswith(":merge") and all(isinstance(source, MappingNode) for source in sources):
                for source in sources:
                    merged = self._entries(source, depth + 1) | merged
            elif not isinstance(key.value, str):
                self._findings.add_at(_place(key), "bad_yaml", "a key must be text", "put it in quotes")
            elif key.value in own:
                message = f"{key.value} is given twice, first on line {_place(own[key.value][0])[0]}"
                self._findings.add_at(_place(key), "repeated_key", message, "keep one of them")
            else:
                own[key.value] = key, value
        return merged | own

    def _report_empty(self, key: Node) -> None:
        line = "".join(self._lines[key.start_mark.line : key.start_mark.line + 1])
        hint = "# starts a comment, so put such a value in quotes" if "#" in line else "give it one, or remove the key"
        self._findings.add_at(_place(key), "empty_value", f"{key.value} has no value", hint)

    def _spend(self, depth: int) -> None:
        self._budget -= 1
        if self._budget < 0 or depth > MAX_CONTRACT_DEPTH:
            raise _TooBig
