"""YAML as plain lists, mappings and text, with the place of every key and value.

Scalars stay as they were typed, and the key that they stand under decides what they mean. So `NO` is Norway, `1.10` is
not 1.1, and `007` keeps its zeros.
"""

import warnings
from typing import Any

from ruamel.yaml import YAML, tokens
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode

from gatekeeper.contract.diagnostics import Diagnostics, Where
from gatekeeper.limits import MAX_CONTRACT_DEPTH, MAX_CONTRACT_VALUES

_SYNTAX_HINT = (
    "keep one contract in each file, indent with plain spaces, and put text with : # [ { , or \\ in 'single quotes'"
)
_VALUE_TOKENS = (
    tokens.ScalarToken,
    tokens.AliasToken,
    tokens.BlockMappingStartToken,
    tokens.BlockSequenceStartToken,
    tokens.FlowMappingStartToken,
    tokens.FlowSequenceStartToken,
)


class _TooBig(Exception):
    pass


def parse_yaml(text: str, diagnostics: Diagnostics) -> dict[str, Any] | None:
    """None, with a diagnostic, where the text is not one YAML mapping."""
    try:
        _check_size(text)
        with warnings.catch_warnings(action="ignore"):
            # An anchor may be given again, and ruamel would warn of it on stderr.
            root = YAML(typ="safe", pure=True).compose(text)
        if isinstance(root, MappingNode):
            parsed: dict[str, Any] = _Converter(text, diagnostics).convert(root, ())
            return parsed
        diagnostics.add((), "not_a_contract", "the file holds no keys", "start with name, version, owner and fields")
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        message = f"{error.context or ''} {error.problem}".strip()
        diagnostics.add_at((mark.line + 1, mark.column + 1), "bad_yaml", message, _SYNTAX_HINT)
    except YAMLError as error:
        diagnostics.add((), "bad_yaml", str(error).splitlines()[0], "save the file as plain UTF-8 text")
    except (AssertionError, OverflowError, ValueError):
        # ruamel lets these escape for a %YAML version that it does not know, and for a \U beyond Unicode.
        message = "the file has a directive or an escape that is not valid"
        diagnostics.add((), "bad_yaml", message, "remove any %YAML line, and put text with a \\ in 'single quotes'")
    except (_TooBig, RecursionError):
        limits = f"{MAX_CONTRACT_VALUES:,} values or {MAX_CONTRACT_DEPTH} levels"
        message = f"with any aliases expanded the contract exceeds {limits}"
        diagnostics.add((), "too_large", message, "shorten it, or use fewer aliases")
    return None


def _check_size(text: str) -> None:
    """Refuses a huge file by scanning it, which is quicker than composing it. A small one is not scanned at all."""
    # A colon stands for both a key and its value.
    if sum(map(text.count, "::,-?[{")) < MAX_CONTRACT_VALUES:
        return
    yaml, values = YAML(typ="safe", pure=True), 0
    for token in yaml.scan(text):
        values += isinstance(token, _VALUE_TOKENS)
        # Each open bracket slows the scanning of every token after it.
        if values > MAX_CONTRACT_VALUES or yaml.scanner.flow_level > MAX_CONTRACT_DEPTH + 1:
            raise _TooBig


def _place(node: Node) -> tuple[int, int]:
    return node.start_mark.line + 1, node.start_mark.column + 1


def _whole_characters(text: str) -> str:
    """JSON spells an emoji as two \\u escapes, which ruamel leaves apart and nothing after it can hold."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class _Converter:
    def __init__(self, text: str, diagnostics: Diagnostics) -> None:
        self._lines = text.split("\n")
        self._diagnostics = diagnostics
        self._values_left = MAX_CONTRACT_VALUES

    def convert(self, node: Node, where: Where) -> Any:
        self._count_value(len(where))
        self._diagnostics.values[where] = _place(node)
        if isinstance(node, SequenceNode):
            return [self.convert(item, (*where, index)) for index, item in enumerate(node.value)]
        if not isinstance(node, MappingNode):
            return None if str(node.tag).endswith(":null") else _whole_characters(node.value)
        converted = {}
        for name, (key, value) in self._entries(node, len(where)).items():
            # Under `fields`, a key is a field's name, and a header such as x-request-id is a fair one.
            if name.startswith("x-") and where[-1:] != ("fields",):
                continue
            self._diagnostics.keys[*where, name] = _place(key)
            if str(value.tag).endswith(":null") and not value.value:
                self._report_empty(key, node)
                self._diagnostics.mark_lost((*where, name))
            else:
                converted[name] = self.convert(value, (*where, name))
        return converted

    def _entries(self, node: MappingNode, depth: int) -> dict[str, tuple[Node, Node]]:
        own: dict[str, tuple[Node, Node]] = {}
        merged: dict[str, tuple[Node, Node]] = {}
        for key, value in node.value:
            self._count_value(depth)
            sources = value.value if isinstance(value, SequenceNode) else [value]
            if key.tag.endswith(":merge") and all(isinstance(source, MappingNode) for source in sources):
                for source in sources:
                    self._count_value(depth)
                    merged = self._entries(source, depth + 1) | merged
            elif not isinstance(key.value, str):
                self._diagnostics.add_at(_place(key), "bad_yaml", "a key must be text", "put it in quotes")
            elif (name := _whole_characters(key.value)) in own:
                message = f"{name} is given twice, first on line {_place(own[name][0])[0]}"
                self._diagnostics.add_at(_place(key), "repeated_key", message, "keep one of them")
            else:
                own[name] = key, value
        return merged | own

    def _report_empty(self, key: Node, holder: MappingNode) -> None:
        line = "".join(self._lines[key.start_mark.line : key.start_mark.line + 1])
        after_key = line[key.end_mark.column :].lstrip()
        hint = "give it one, or remove the key"
        if holder.flow_style and not after_key.startswith(":"):
            hint = "inside { } a comma ends a value and a colon needs a space after it; quote text that holds a comma"
        elif "#" in after_key:
            hint = "# starts a comment, so put such a value in quotes"
        self._diagnostics.add_at(_place(key), "empty_value", f"{key.value} has no value", hint)

    def _count_value(self, depth: int) -> None:
        self._values_left -= 1
        if self._values_left < 0 or depth > MAX_CONTRACT_DEPTH:
            raise _TooBig
