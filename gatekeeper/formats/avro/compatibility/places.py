"""The line and column of a field in the text of its schema."""

import re
from collections.abc import Sequence
from itertools import count

from gatekeeper.formats.avro.schema import Record, Schema, short_name, types_at

_STRING = r'"((?:[^"\\]|\\.)*+)"'
_TOKEN = re.compile(rf'"name"\s*:\s*{_STRING}|{_STRING}|//[^\n]*|/\*.*?\*/|[{{}}]', re.DOTALL)


class FieldPositions:
    def __init__(self, text: str, schema: Schema) -> None:
        self._text = text
        self._schema = schema
        numbers, open_objects = count(1), [0, 0]
        named: dict[int, tuple[str, int, int]] = {}
        for token in _TOKEN.finditer(text):
            if token[0] == "{":
                open_objects.append(next(numbers))
            elif token[0] == "}":
                open_objects.pop()
            elif token[1] is not None:
                named[open_objects[-1]] = short_name(token[1]), open_objects[-2], token.start()
        # A field is a named object directly inside its record's, whichever order their keys come in.
        self._offsets = {(named[outer][0], name): at for name, outer, at in named.values() if outer in named}
        self._top = min((at for _, outer, at in named.values() if outer == 0), default=0)

    def of(self, path: Sequence[str]) -> tuple[int, int]:
        """The line and column of a field or, if the schema lacks it, of the nearest one that would hold it."""
        offsets = (
            self._offsets.get((short_name(holder.name), path[depth]))
            for depth in reversed(range(len(path)))
            for holder in types_at(self._schema, path[:depth])
            if isinstance(holder, Record)
        )
        at = next(filter(None, offsets), self._top)
        return self._text.count("\n", 0, at) + 1, at - self._text.rfind("\n", 0, at)
