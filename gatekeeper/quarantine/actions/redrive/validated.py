"""What one partition of the validated topic already has that stands in a record's way.

That is the record itself, a later record of its key, or one with the same value under a `unique` rule.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import timedelta

from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import HandlingKind
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import Message, number
from gatekeeper.quarantine.actions.records import Original, PartitionIndex, columns_of, from_message
from gatekeeper.quarantine.actions.redrive.examining import Candidate, Examiner, KeyClaim
from gatekeeper.quarantine.actions.validated_log import ValidatedLog
from gatekeeper.state.ledger_writer import once_settled


class ValidatedPartition:
    def __init__(
        self,
        reader: LogReader,
        examiner: Examiner,
        index: PartitionIndex,
        claims: Collection[KeyClaim],
        *,
        settled: bool,
        end: int | None,
    ) -> None:
        """It keeps only what concerns the wanted records and their `claims`.

        `settled` waits for open transactions. With an `end`, the topic is taken as it was when it ended there.
        """
        self._reader, self._examiner, self._index = reader, examiner, index.wanted()
        self._wanted_claims, self._settled, self._end = claims, settled, end
        self._topics = examiner.topics
        self._rules = examiner.contract.unique_rules
        wanted = self._index.offsets
        horizon = max((rule.within_records for rule in self._rules), default=0)
        self._near = range(wanted[0] - horizon, wanted[-1] + horizon + 1) if claims else range(wanted[0], wanted[0])
        """The source offsets of the records that could share a unique key with a wanted one."""
        self._log = ValidatedLog(reader, self._topics, index.partition)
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
        if (end := self._end) is None:
            end = self._reader.ends(topic, [partition], stable=not self._settled)[partition]
        if self._position is None:
            stored = range(self._reader.starts(topic, [partition])[partition], end)
            self._position = self._log.position_before(self._near.start, stored)
        for chunk in self._reader.read(topic, {partition: range(self._position, end)}):
            self._remember([(offset, one) for one in chunk if (offset := self._log.source_offset(one)) >= 0])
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
        framing = self._examiner.decoder.framing
        if near := [
            from_message(message, framing, offset=offset) for offset, message in records if offset in self._near
        ]:
            columns = columns_of(near, self._examiner.decoder)
            for record, claims in zip(near, self._examiner.claims(columns), strict=True):
                self.claim(record, claims)
