"""Records and their verdicts to what is written, with the headers that say why."""

from collections.abc import Collection, Sequence

from gatekeeper.avro.decoder import Decoder
from gatekeeper.avro.framing import Framed
from gatekeeper.contract.model import Contract, Topics
from gatekeeper.judge.verdicts import Verdicts, Violation
from gatekeeper.reasons import Action, Reason
from gatekeeper.stream.output import Output
from gatekeeper.stream.records import Headers, Records

SOURCE = "gatekeeper.source"
REASON = "gatekeeper.reason"
FIELD = "gatekeeper.field"
RULE = "gatekeeper.rule"
DETAIL = "gatekeeper.detail"
CONTRACT = "gatekeeper.contract"
TIMESTAMP = "gatekeeper.timestamp"
INCIDENT = "gatekeeper.incident"
DEFAULTED = "gatekeeper.defaulted"

_QUARANTINE_HEADERS = frozenset({SOURCE, REASON, FIELD, RULE, DETAIL, CONTRACT, TIMESTAMP, INCIDENT})
MAX_DETAIL_BYTES = 2048
MAX_HEADER_BYTES = 512
HEADER_ROOM_BYTES = 8192
"""More than all the added headers can take together."""


class Router:
    def __init__(self, contract: Contract, topics: Topics, decoder: Decoder, quarantine_partitions: int) -> None:
        self._label = contract.label
        self._topics = topics
        self._decoder = decoder
        self._quarantine_partitions = quarantine_partitions

    def route(self, partition: int, records: Records, verdicts: Verdicts, oversized: Collection[int]) -> list[Output]:
        """One output for each record that has a verdict, in their order."""
        prefix, validated, violations = (
            f"{self._topics.source}/{partition}/",
            self._topics.validated,
            verdicts.violations,
        )
        outputs = []
        for row in range(verdicts.count):
            offset, message = records.offsets[row], records.messages[row]
            added: Headers = [(SOURCE, f"{prefix}{offset}")]
            value = message.value()
            if row in violations:
                if verdicts.quarantined(row):
                    outputs.append(
                        self._quarantined(partition, records, row, added, violations[row], offset in oversized)
                    )
                    continue
                if fields := verdicts.defaulted(row):
                    frame = records.frames[row]
                    assert isinstance(frame, Framed)
                    value = self._decoder.with_defaults(frame, fields)
                    added.append((DEFAULTED, bounded(",".join(fields), MAX_DETAIL_BYTES)))
            if incoming := records.headers[row]:
                added = merged(incoming, added, {name for name, _ in added})
            outputs.append(
                Output(
                    validated, value, message.key(), partition, records.timestamps_ms[row], added, (partition, offset)
                )
            )
        return outputs

    def _quarantined(
        self, partition: int, records: Records, row: int, added: Headers, found: Sequence[Violation], pointer: bool
    ) -> Output:
        message, place = records.messages[row], (partition, records.offsets[row])
        value, key, incoming = message.value(), message.key(), records.headers[row] or []
        if pointer:
            detail = (
                f"the record, of {len(message):,} bytes, is too large for this topic and stays only at {added[0][1]}"
            )
            found = [Violation(Reason.TOO_LARGE, Action.QUARANTINE, detail), *found]
            value, key, incoming = b"", key if len(key or b"") <= MAX_HEADER_BYTES else None, []
        first = found[0]
        texts = {
            REASON: first.reason,
            FIELD: first.field,
            RULE: first.rule,
            CONTRACT: self._label,
            TIMESTAMP: str(records.timestamps_ms[row]),
            INCIDENT: next(
                (violation.incident for violation in found if violation.incident and violation.action.stops), None
            ),
        }
        added += [(name, bounded(text, MAX_HEADER_BYTES)) for name, text in texts.items() if text]
        added.append((DETAIL, bounded("; ".join([violation.detail for violation in found]), MAX_DETAIL_BYTES)))
        # All of these names are taken over: one left from an earlier verdict would be read as part of this one.
        headers = merged(incoming, added, _QUARANTINE_HEADERS)
        return Output(self._topics.quarantine, value, key, partition % self._quarantine_partitions, 0, headers, place)


def merged(incoming: Headers, added: Headers, replaced: Collection[str]) -> Headers:
    return [header for header in incoming if header[0] not in replaced] + added


def bounded(text: str, most_bytes: int) -> bytes:
    data = text.encode(errors="replace")
    return data if len(data) <= most_bytes else (data[: most_bytes - 3].decode(errors="ignore") + "…").encode()
