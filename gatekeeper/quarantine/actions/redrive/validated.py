"""What one partition of the validated topic already has that stands in a record's way.

That is the record itself, a later record of its key, or one with the same value under a `unique` rule.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing
from datetime import timedelta
from typing import Any

from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import HandlingKind
from gatekeeper.kafka import headers as gate_headers
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Message, headers_of, number
from gatekeeper.quarantine.actions.records import Original, PartitionIndex, columns_of, from_message
from gatekeeper.quarantine.actions.redrive.examining import Candidate, Examiner, KeyClaim
from gatekeeper.state.ledger_writer import once_settled

_SCAN_OFFSETS = 50_000
"""Reading this many costs less than looking for a better place to begin."""
_PROBE_OFFSETS = 200


class ValidatedPartition:
    def __init__(
        self,
        reader: LogReader,
        examiner: Examiner,
        index: PartitionIndex,
        claims: Collection[KeyClaim],
        *,
        settled: bool,
    ) -> None:
        """It keeps only what concerns the wanted records and their `claims`. `settled` waits for open transactions."""
        self._reader, self._examiner, self._index = reader, examiner, index.wanted()
        self._wanted_claims, self._settled = claims, settled
        self._topics = examiner.topics
        self._rules = examiner.contract.unique_rules
        wanted = self._index.offsets
        horizon = max((rule.within_records for rule in self._rules), default=0)
        self._near = range(wanted[0] - horizon, wanted[-1] + horizon + 1) if claims else range(wanted[0], wanted[0])
        """The source offsets of the records that could share a unique key with a wanted one."""
        self._prefix = f"{self._topics.source}/{index.partition}/".encode()
        self._present: set[int] = set()
        self._latest_of_key: dict[int, int] = {}
        self._claimed: defaultdict[KeyClaim, dict[int, int | None]] = defaultdict(dict)
        """The source offset and the timestamp of each record that has the key."""
        self._position: int | None = None

    def catch_up(self) -> None:
        """Read to the end. After the first time, a running gate's new records matter only by their keys."""
        if self._position is not None and not self._index.key_hashes and not self._wanted_claims:
            return
        if self._settled:
            once_settled(self._read_on)
        else:
            self._read_on()

    def supersedes(self, record: Original) -> bool:
        later = record.key is not None and self._latest_of_key.get(hash(record.key), -1) > record.offset
        return later or record.offset in self._present

    def duplicate(self, candidate: Candidate) -> Finding | None:
        record, entry = candidate.record, candidate.record.entry
        for claim in candidate.claims:
            rule = self._rules[claim.rule]
            names = [spec.name for spec in rule.columns]
            field = names[0] if len(names) == 1 else None
            for offset, time_ms in self._claimed.get(claim, {}).items():
                apart_ms = 0 if time_ms is None or record.timestamp_ms is None else abs(time_ms - record.timestamp_ms)
                in_time = rule.within is None or apart_ms <= rule.within / timedelta(milliseconds=1)
                if in_time and abs(offset - record.offset) <= rule.within_records:
                    kind = HandlingKind.ALREADY_VALIDATED
                    return kind.finding(field, rule=rule.name, fields=names, first_offset=offset)
            # The first copy may have left the validated topic since, and its consumers have had it all the same.
            same_key = {*names}.isdisjoint(candidate.fixed_fields)
            if entry and same_key and (entry.reason, entry.rule, entry.field) == (Reason.DUPLICATE, rule.name, field):
                return entry.findings(self._examiner.contract).findings[0]
        return None

    def claim(self, record: Original, claims: Sequence[KeyClaim]) -> None:
        for claim in claims:
            if claim in self._wanted_claims:
                self._claimed[claim][record.offset] = record.timestamp_ms

    def _read_on(self) -> None:
        topic, partition = self._topics.validated, self._index.partition
        end = self._reader.ends(topic, [partition], stable=not self._settled)[partition]
        if self._position is None:
            self._position = self._where_to_begin(self._reader.starts(topic, [partition])[partition], end)
        for chunk in self._reader.read(topic, {partition: range(self._position, end)}):
            self._remember([(offset, message) for message in chunk if (offset := self._source_offset(message)) >= 0])
            self._position = number(chunk[-1].offset()) + 1
        self._position = max(self._position, end)

    def _remember(self, records: list[tuple[int, Message]]) -> None:
        offsets = [offset for offset, _ in records]
        if not offsets:
            return
        self._present |= set(self._index.within(range(min(offsets), max(offsets) + 1)).offsets).intersection(offsets)
        for offset, message in records if self._index.key_hashes else ():
            if (key := message.key()) is not None and (key_hash := hash(key)) in self._index.key_hashes:
                self._latest_of_key[key_hash] = max(offset, self._latest_of_key.get(key_hash, -1))
        if near := [from_message(message, offset=offset) for offset, message in records if offset in self._near]:
            columns = columns_of(near, self._examiner.decoder)
            for record, claims in zip(near, self._examiner.claims(columns), strict=True):
                self.claim(record, claims)

    def _where_to_begin(self, low: int, high: int) -> int:
        """The gate writes in the source's order, so the first record that can matter is found by halving."""
        while high - low > _SCAN_OFFSETS:
            middle = (low + high) // 2
            spans = {self._index.partition: range(middle, middle + _PROBE_OFFSETS)}
            chunks: Any = self._reader.read(self._topics.validated, spans)
            with closing(chunks):
                messages: list[Message] = next(chunks, [])
            in_order = (one for one in messages if gate_headers.REDRIVEN not in dict(headers_of(one) or ()))
            if 0 <= next(map(self._source_offset, in_order), -1) < self._near.start:
                low = middle
            else:
                high = middle
        return low

    def _source_offset(self, message: Message) -> int:
        """-1 for a record that no gate of this source wrote."""
        place = dict(headers_of(message) or ()).get(gate_headers.SOURCE) or b""
        digits = place[len(self._prefix) :]
        return int(digits) if place.startswith(self._prefix) and digits.isdigit() and len(digits) < 19 else -1
