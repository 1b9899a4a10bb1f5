"""Building a contract's index as its quarantined records arrive, and trimming it as they expire."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from heapq import nlargest
from itertools import chain
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from gatekeeper.console.watching.index import (
    BLOCK_ROWS,
    COLUMNS,
    KIND_HEADERS,
    IndexBlock,
    RecordGuesses,
    RecordIndex,
    RecordKind,
    narrowed,
)
from gatekeeper.contract.model import Contract
from gatekeeper.formats.framing import SchemaId
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.kafka.records import Message
from gatekeeper.quarantine.entries import QuarantineEntry, by_guesses
from gatekeeper.quarantine.inspect.tally import MAX_LISTED, LikelyCause, schema_ids_of, shown_findings

Examples = dict[tuple[int, int], QuarantineEntry]
"""Records with only the gate's headers, by their partition and offset in the quarantine topic."""
_Value = TypeVar("_Value", bound=Hashable)
_IN_KIND = frozenset(KIND_HEADERS)
_MOST_EXAMPLES = 4000


class _Codes(Generic[_Value]):
    """Numbers values in the order in which they come."""

    def __init__(self, values: Iterable[_Value] = ()) -> None:
        self.codes = {value: code for code, value in enumerate(values)}

    def of(self, value: _Value) -> int:
        return self.codes.setdefault(value, len(self.codes))

    def keep_only(self, used: NDArray[np.bool_]) -> NDArray[np.int32]:
        """Gives the new number of each old one."""
        self.codes = _Codes(value for value, code in self.codes.items() if used[code]).codes
        return np.array(used.cumsum() - 1, np.int32)


class Indexer:
    def __init__(self, contract: Contract) -> None:
        self.contract = contract
        self.examples: Examples = {}
        """Those that a summary will probably quote, so that it need not fetch them again."""
        self._blocks: dict[int, list[IndexBlock]] = {}
        self._kinds: _Codes[RecordKind] = _Codes()
        self._schema_ids: _Codes[SchemaId | None] = _Codes()
        self._guesses: _Codes[RecordGuesses] = _Codes()
        self._index: RecordIndex | None = None

    @property
    def index(self) -> RecordIndex:
        """The same object for as long as nothing changes."""
        if self._index is None:
            blocks = [block for _, own in sorted(self._blocks.items()) for block in own]
            self._index = RecordIndex(blocks, [*self._kinds.codes], [*self._schema_ids.codes], [*self._guesses.codes])
        return self._index

    def add(self, entries: Iterable[QuarantineEntry]) -> None:
        """In order within each partition of the quarantine topic."""
        by_partition: defaultdict[Any, list[QuarantineEntry]] = defaultdict(list)
        for entry in entries:
            by_partition[entry.message.partition()].append(entry)
        for partition, own in by_partition.items():
            block, blocks = self._block(partition, own), self._blocks.setdefault(partition, [])
            has_room = blocks and len(blocks[-1]) + len(block) <= BLOCK_ROWS
            blocks.append(blocks.pop().followed_by(block) if has_room else block)
            self._index = None

    def expire(self, starts: Mapping[int, int]) -> None:
        """Forget the records before these offsets of the quarantine topic."""
        before = len(self.index)
        for partition, blocks in self._blocks.items():
            blocks[:] = filter(len, (block.since(starts[partition]) for block in blocks))
        if sum(map(len, chain(*self._blocks.values()))) < before:
            self._index = None
            for name, table in (("kind", self._kinds), ("schema", self._schema_ids), ("guesses", self._guesses)):
                self._drop_unused(name, table)

    def _drop_unused(self, name: str, table: _Codes[Any]) -> None:
        used = np.zeros(len(table.codes), np.bool_)
        for block in chain(*self._blocks.values()):
            used[block.columns[name]] = True
        if not used.all():
            new = table.keep_only(used)
            for blocks in self._blocks.values():
                blocks[:] = (
                    replace(one, columns={**one.columns, name: narrowed(new[one.columns[name]])}) for one in blocks
                )

    def _block(self, partition: int, entries: Sequence[QuarantineEntry]) -> IndexBlock:
        hashes = [[hash(pair) for pair in entry.headers.items() if pair[0] not in _IN_KIND] for entry in entries]
        zeros = [0] * len(entries)
        values: dict[str, Sequence[Any]] = {
            "offset": [entry.message.offset() for entry in entries],
            "source_offset": [entry.source_offset for entry in entries],
            "time_ms": [entry.time_ms for entry in entries],
            "key_hash": [hash(entry.message.key()) for entry in entries],
            "kind": zeros,
            "schema": [*map(self._schema_ids.of, schema_ids_of(entries))],
            "guesses": zeros,
            "header_count": [*map(len, hashes)],
        }
        columns: dict[str, NDArray[Any]] = {name: np.array(values[name], dtype) for name, dtype in COLUMNS.items()}
        alike: defaultdict[tuple[Any, ...], list[int]] = defaultdict(list)
        for row, entry in enumerate(entries):
            alike[entry.source_partition, (*entry.holders,), (*map(entry.headers.get, KIND_HEADERS),)].append(row)
        for (source_partition, holders, headers), rows in alike.items():
            same = [entries[row] for row in rows]
            kind = RecordKind(source_partition, same[0].incident, same[0].broken, holders, headers)
            columns["kind"][rows], columns["guesses"][rows] = self._kinds.of(kind), self._guesses_of(same)
            if len(self.examples) < _MOST_EXAMPLES:
                self.examples |= as_examples([same[0], same[columns["time_ms"][rows].argmin()]])
        columns = {name: narrowed(column) for name, column in columns.items()}
        return IndexBlock(partition, columns, np.fromiter(chain.from_iterable(hashes), np.int64))

    def _guesses_of(self, entries: Sequence[QuarantineEntry]) -> NDArray[np.int32]:
        """Decoding is slow, so as in a summary it is done only for the commonest."""
        codes = np.full(len(entries), self._guesses.of(RecordGuesses()), np.int32)
        for rows in nlargest(MAX_LISTED, by_guesses(entries), key=len):
            findings = shown_findings(entries[rows[-1]], self.contract)
            causes = dict.fromkeys(LikelyCause.in_findings(findings))
            incidents = dict.fromkeys(each.incident for each in findings if each.incident)
            codes[rows] = self._guesses.of(RecordGuesses((*causes,), (*incidents,)))
        return codes


def as_examples(entries: Iterable[QuarantineEntry]) -> Examples:
    """Without what their producers wrote, which may be large."""
    found = {}
    for entry in entries:
        own = {name: value for name, value in entry.headers.items() if name in gate_headers.VERDICT_HEADERS}
        empty = Message(partition=entry.partition, offset=entry.offset, timestamp=entry.message.timestamp())
        found[entry.partition, entry.offset] = entry._replace(message=empty, headers=own)
    return found
