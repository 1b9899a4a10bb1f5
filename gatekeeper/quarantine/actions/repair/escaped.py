"""The validated records that an incident's fault probably touched."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import polars as pl

from gatekeeper.columns.columns import OFFSET
from gatekeeper.findings.reasons import Action
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.kafka.records import headers_of, number
from gatekeeper.quarantine.actions.repair.held import EpisodeRecords
from gatekeeper.quarantine.actions.repair.inquiry import Inquiry
from gatekeeper.quarantine.actions.repair.surroundings import MARKED, PARTITION, POSITION, TRUSTED
from gatekeeper.quarantine.actions.repair.weighing import SceneScales
from gatekeeper.quarantine.entries import QuarantineEntry
from gatekeeper.quarantine.episode_names import WholeEpisode
from gatekeeper.quarantine.inspect.viewing import Audience, RecordView, RecordViewer
from gatekeeper.state.ledger import Ledger

_SCHEMA = {PARTITION: pl.Int32(), OFFSET: pl.Int64(), POSITION: pl.Int64(), MARKED: pl.Boolean()}


@dataclass(frozen=True, eq=False)
class Escapes:
    episode: WholeEpisode
    rows: pl.DataFrame
    """PARTITION, OFFSET, POSITION and MARKED of each record, in order."""
    compared: int
    """How many validated records were looked at."""
    is_comparable: bool
    """The episode holds records, and for the values of one field, so there is something to compare those with."""

    def spans(self, column: str) -> dict[int, list[tuple[int, int]]]:
        """By partition, the first and the last of each run of consecutive values of OFFSET or POSITION."""
        value = pl.col(column)
        rows = self.rows.drop_nulls(column)
        run = (value - pl.int_range(pl.len())).rle_id().alias("run")
        runs = rows.group_by(PARTITION, run, maintain_order=True).agg(first=value.min(), last=value.max())
        found: dict[int, list[tuple[int, int]]] = {}
        for partition, _, first, last in runs.iter_rows():
            found.setdefault(partition, []).append((first, last))
        return found

    def as_json(self) -> dict[str, Any]:
        offsets, positions = self.spans(OFFSET), self.spans(POSITION)
        return {
            "episode": self.episode.name,
            "reason": self.episode.cause.reason,
            "field": self.episode.cause.field,
            "records": self.rows.height,
            "marked": self.rows[MARKED].sum(),
            "compared": self.compared,
            "partitions": [
                {"partition": each, "source_offsets": own, "validated_offsets": positions.get(each, [])}
                for each, own in offsets.items()
            ],
        }


def find_escapes(inquiry: Inquiry, name: str) -> list[Escapes]:
    found = []
    for records in _meant([inquiry.quarantine.records_of(episode) for episode in inquiry.episodes(name)]):
        scene = inquiry.scene(records, for_escapes=True)
        if not scene.frames:
            found.append(Escapes(records.episode, pl.DataFrame(schema=_SCHEMA), 0, False))
            continue
        scales = SceneScales(inquiry.contract, scene)
        rows = scales.rows.filter(scales.escaped() | pl.col(MARKED)).select(*_SCHEMA)
        compared = int((scales.rows[TRUSTED] | scales.rows[MARKED]).sum())
        found.append(Escapes(records.episode, rows, compared, scales.has_faulty_values))
    return found


def _meant(episodes: Sequence[EpisodeRecords]) -> Sequence[EpisodeRecords]:
    """Those that have records waiting or are open, or else all. A warning may share the id by chance, and is last."""
    grave = [each for each in episodes if any(part.action is not Action.WARN for part in each.episode.parts)]
    return [each for each in grave if each.own_waiting or each.episode.is_open] or grave or episodes


def escaped_entries(inquiry: Inquiry, found: Sequence[Escapes]) -> Iterator[list[QuarantineEntry]]:
    """Each once, in the form that an export takes. Those that the validated topic has lost are left out."""
    rows = pl.concat(each.rows.with_columns(episode=at) for at, each in enumerate(found)).drop_nulls(POSITION)
    framing = inquiry.contract.framing
    for (partition,), own in sorted(rows.partition_by(PARTITION, as_dict=True).items()):
        wanted = {
            position: (offset, at) for position, offset, at in own[::-1].select(POSITION, OFFSET, "episode").rows()
        }
        for chunk in inquiry.reader.read(
            inquiry.examiner.topics.validated, {partition: range(min(wanted), max(wanted) + 1)}
        ):
            entries = []
            for message in chunk:
                if place := wanted.get(number(message.offset())):
                    episode, stamp = found[place[1]].episode, message.timestamp()[1]
                    headers = dict(headers_of(message) or ())
                    headers[gate_headers.INCIDENT] = episode.incident.encode()
                    headers[gate_headers.FIELD] = (episode.cause.field or "").encode()
                    reason, stamp_ms = episode.cause.reason, stamp if stamp >= 0 else None
                    entry = QuarantineEntry(message, partition, place[0], reason, stamp_ms, headers, None, framing)
                    entries.append(entry)
            yield from [entries] if entries else ()


class EscapedView(RecordView):
    """Of a record that was never quarantined. Its `place` is in the validated topic."""

    @property
    def detail(self) -> str:
        return f"probably has the fault of incident {self.entry.incident}"

    def as_json(self) -> dict[str, Any]:
        return super().as_json() | {"status": "escaped", "trips": 0, "quarantined_at": None}


class EscapedViewer(RecordViewer):
    @classmethod
    def of(cls, inquiry: Inquiry, *, show_sensitive: bool) -> Self:
        audience = Audience.TRUSTED if show_sensitive else Audience.OPERATOR
        return cls(inquiry.contract, inquiry.examiner.registry, Ledger(), audience)

    def views(self, entries: Sequence[QuarantineEntry]) -> Iterator[RecordView]:
        return (EscapedView(**vars(view)) for view in super().views(entries))
