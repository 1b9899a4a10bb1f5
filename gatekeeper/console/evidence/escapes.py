"""What `quarantine escaped` finds for one episode, where that fits in a console's memory."""

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from gatekeeper.columns.columns import OFFSET
from gatekeeper.console.watching.memory import return_memory
from gatekeeper.contract.model import Contract
from gatekeeper.findings.reasons import Action
from gatekeeper.kafka.connection import Connection
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.run_settings import topics_of
from gatekeeper.quarantine.actions.repair.escaped import Escapes, find_escapes
from gatekeeper.quarantine.actions.repair.inquiry import Inquiry
from gatekeeper.quarantine.actions.repair.surroundings import MARKED, PARTITION, POSITION
from gatekeeper.quarantine.entries import open_reader, stored_spans
from gatekeeper.quarantine.episode_names import NEAR_MS, WholeEpisode
from gatekeeper.wording import spans_text

_MOST_BYTES, _LEAST_BYTES, _INDEX_BYTES_PER_RECORD = 160 * 2**20, 60 * 2**20, 100
"""What a comparison may take. The index of a large quarantine leaves less for it."""
_FIXED_BYTES, _BYTES_PER_RECORD, _BYTES_PER_VALUE = 20 * 2**20, 900, 50
"""The comparison's peak as it was measured: its clients, and each record in and around the episode."""
_AROUND_RECORDS, _AROUND_EACH_PARTITION = 24_000, 2000
_WHOLE_QUARANTINE = 30_000
"""Up to this many offsets, all of the quarantine is read, as the command does."""
_NEAR_WINDOWS, _LEAST_NEAR = 4, 2000
_MOST_PARTITIONS, _MOST_SPANS = 8, 6
_TOO_LARGE = (
    "There is too much in and around this episode to compare in the console."
    " The command gatekeeper quarantine escaped works it out."
)
_NOTHING_TO_COMPARE = (
    "Its records are not held for the values of one field, so there is nothing to compare the validated ones with."
)


class PartitionEscapes(NamedTuple):
    partition: int
    records: int
    places: Sequence[tuple[str, str]]
    """Each topic that has them, with their offsets there."""


@dataclass(frozen=True)
class EscapeView:
    records: int = 0
    compared: int = 0
    marked: int = 0
    partitions: Sequence[PartitionEscapes] = ()
    more_partitions: int = 0
    obstacle: str | None = None
    """Why there are no figures."""
    note: str | None = None
    """Why the figures may be old."""
    as_of_ms: int = 0

    @property
    def command_helps(self) -> bool:
        return self.records > 0 or self.obstacle == _TOO_LARGE


def escape_view(
    connection: Connection,
    contract: Contract,
    group: str,
    whole: WholeEpisode,
    own_spans: Mapping[int, range],
    most_bytes: int | None = None,
) -> EscapeView:
    """`own_spans` are where the quarantine has the episode's records."""
    if all(part.action is Action.WARN for part in whole.parts):
        return EscapeView(obstacle="Its rule only warns, so all of its records were validated.")
    with open_reader(connection, group) as reader:
        stored = stored_spans(reader, topics_of(contract))
        spans = _spans_near(reader, contract, whole, stored, own_spans)
        index_bytes = _INDEX_BYTES_PER_RECORD * sum(map(len, stored.values()))
        most_bytes = most_bytes or max(_LEAST_BYTES, _MOST_BYTES - index_bytes)
        if _cost_bytes(reader, contract, whole, sum(map(len, spans.values()))) > most_bytes:
            return EscapeView(obstacle=_TOO_LARGE)
    try:
        return _inquired(connection, contract, group, whole, spans)
    finally:
        # Each new client gets another heap, so what they have freed would add up.
        return_memory()


def _inquired(
    connection: Connection, contract: Contract, group: str, whole: WholeEpisode, spans: Mapping[int, range]
) -> EscapeView:
    as_of_ms = round(time.time() * 1000)
    with closing(Inquiry(connection, contract, group, spans=spans)) as inquiry, closing(inquiry.examiner.registry):
        if not any(part.name == whole.name for each in inquiry.quarantine.episodes for part in each.parts):
            return EscapeView(
                obstacle="Its records have expired from the quarantine, so there are none to compare with."
            )
        return _view(contract, find_escapes(inquiry, whole.name)[0], as_of_ms)


def _spans_near(
    reader: LogReader, contract: Contract, whole: WholeEpisode, stored: dict[int, range], own_spans: Mapping[int, range]
) -> dict[int, range]:
    """A fault leaves records just outside its episode, and in partitions where no window failed."""
    topics = topics_of(contract)
    if sum(map(len, stored.values())) <= _WHOLE_QUARANTINE:
        return stored
    cores = {each: span for each, span in own_spans.items() if span and each in stored}
    times_ms = [each for part in whole.parts for each in (part.opened_ms, part.updated_ms) if each is not None]
    if times_ms and (rest := stored.keys() - cores.keys()):
        starts = reader.at_time(topics.quarantine, rest, max(0, min(times_ms) - NEAR_MS // 10))
        stops = reader.at_time(topics.quarantine, rest, max(times_ms) + NEAR_MS // 10)
        cores |= {each: range(starts[each], stops[each]) for each in rest if starts[each] < stops[each]}
    near = max(_LEAST_NEAR, _NEAR_WINDOWS * contract.window.size)
    return {
        each: range(max(stored[each].start, span.start - near), min(stored[each].stop, span.stop + near))
        for each, span in cores.items()
    }


def _cost_bytes(reader: LogReader, contract: Contract, whole: WholeEpisode, quarantined: int) -> int:
    """The comparison holds what every partition validated while the episode lasted, and some from around it."""
    validated = topics_of(contract).validated
    partitions = range(reader.partition_count(validated) or 0)
    parts = [part for part in whole.parts if part.action is not Action.WARN]
    during = 0
    for part in parts:
        onset = part.first_finding.onset_offset if part.first_finding else None
        during += (part.last_offset or part.next_offset) + 1 - min(part.first_offset, onset or part.first_offset)
    times_ms = [each for part in parts for each in (part.first_record_ms, part.last_record_ms) if each is not None]
    if times_ms and (rest := set(partitions) - {part.partition for part in parts}):
        starts, stops = (reader.at_time(validated, rest, max(0, each)) for each in (min(times_ms), max(times_ms) + 1))
        during += sum(max(0, stops[each] - starts[each]) for each in rest)
    stored = sum(map(len, reader.stored(validated).values()))
    records = max(during, quarantined) + min(stored, max(_AROUND_RECORDS, _AROUND_EACH_PARTITION * len(partitions)))
    return _FIXED_BYTES + records * (_BYTES_PER_RECORD + _BYTES_PER_VALUE * len(contract.fields))


def _view(contract: Contract, found: Escapes, as_of_ms: int) -> EscapeView:
    if not found.rows.height and not found.is_comparable:
        return EscapeView(obstacle=_NOTHING_TO_COMPARE)
    topics, offsets, positions = topics_of(contract), found.spans(OFFSET), found.spans(POSITION)
    counts = dict(found.rows[PARTITION].value_counts().rows())
    partitions = [
        PartitionEscapes(
            each,
            counts[each],
            [
                (topic, spans_text(spans, _MOST_SPANS))
                for topic, spans in ((topics.source, offsets[each]), (topics.validated, positions.get(each)))
                if spans
            ],
        )
        for each in sorted(offsets)[:_MOST_PARTITIONS]
    ]
    marked, more = int(found.rows[MARKED].sum()), len(offsets) - len(partitions)
    return EscapeView(found.rows.height, found.compared, marked, partitions, more, as_of_ms=as_of_ms)
