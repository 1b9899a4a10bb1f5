"""The demo's story: three mistakes by a producer, what the gate makes of each, and the way back."""

import json
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Sequence

from gatekeeper.audit.accounting import audit
from gatekeeper.demo.hours import SCHEMA_FILE, Hour, in_fahrenheit
from gatekeeper.demo.stage import SentRecords, Stage
from gatekeeper.kafka.history import TopicHistory
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.run_settings import group_name, topics_of
from gatekeeper.quarantine.actions.redrive.action import Redrive
from gatekeeper.quarantine.actions.redrive.request import RedriveRequest
from gatekeeper.quarantine.actions.repair.repairer import Fix
from gatekeeper.quarantine.entries import EVERYTHING, Selection, read_entries
from gatekeeper.state.decisions import local_actor
from gatekeeper.wording import counted, printable

_GARBAGE = [b'{"temp": 21.5}', b"\x1f\x8b\x08\x00 half a zip", b"\x00\x00\x0f\x42\x3f\x02"]
_ACTS_END_AT = (0.40, 0.45, 0.75, 0.93)
"""Shares of the stream. Over two years, the fourth act runs from one July into the cold of November."""
_WIDTH = 100


class Story:
    def __init__(
        self, stage: Stage, hours: Sequence[Hour], say: Callable[[str], None], title: Callable[[str], None]
    ) -> None:
        self._stage = stage
        self._hours = hours
        self._say = say
        self._title = title
        self._topics = topics_of(stage.contract)
        self._group = group_name(stage.contract, None)

    def tell(self) -> None:
        stage, hours = self._stage, self._hours
        ends = [round(share * len(hours)) for share in _ACTS_END_AT]
        usual, renamed, rolled_back, fahrenheit, mended = (
            hours[start:end] for start, end in zip([0, *ends], [*ends, len(hours)], strict=True)
        )
        schema = json.loads(SCHEMA_FILE.read_text())
        new_schema = json.loads(SCHEMA_FILE.read_text().replace('"temp"', '"temperature"'))

        self._act("1. The producer sends what it promised.", stage.encode(schema, usual))
        self._act(
            "2. It renames temp. Both names have a default, so a registry passes it and a model would read 0.",
            stage.encode(new_schema, (hour | {"temperature": hour["temp"]} for hour in renamed)),
        )
        self._act("3. It rolls back, and a stray script sends garbage.", _GARBAGE + stage.encode(schema, rolled_back))
        wrong_unit = self._act(
            "4. It switches to Fahrenheit. The schema does not change at all.",
            stage.encode(schema, map(in_fahrenheit, fahrenheit)),
        )
        self._act("5. It is mended, and the incident closes by itself.", stage.encode(schema, mended))

        self._title("6. The on-call engineer repairs what was stopped, and releases it.")
        first, last, new_id = wrong_unit.offsets[0], wrong_unit.offsets[-1], stage.register(new_schema)
        self._redrive(f"--schema-id {new_id}", Selection(schema_ids=frozenset({new_id})), "temp = temperature")
        self._redrive(
            f"--offsets {first}..{last}", Selection(first_offset=first, last_offset=last), "temp = (temp - 32) / 1.8"
        )
        self._redrive("", EVERYTHING, None)
        self._title("7. Nothing was lost, and nothing came twice.")
        self._account()

    def _act(self, title: str, values: list[bytes]) -> SentRecords:
        self._title(title)
        sent = self._stage.send(values)
        self._say(f"   {sent.validated:,} validated, {sent.quarantined:,} quarantined")
        within = Selection(first_offset=sent.offsets[0], last_offset=sent.offsets[-1])
        with LogReader(self._stage.connection, self._group) as reader:
            entries = [entry for chunk in read_entries(reader, self._topics, within) for entry in chunk]
        for reason, count in Counter(entry.reason for entry in entries).items():
            example = next(entry for entry in entries if entry.reason == reason)
            self._say(_wrapped(f"{count:>6,}  {reason:<16}", example.detail))
        return sent

    def _redrive(self, flags: str, selection: Selection, fix: str | None) -> None:
        request = RedriveRequest(selection, fixes=(Fix.parse(fix),) if fix else ())
        action = Redrive(self._stage.contract, self._group, request, describe_topics=False)
        report = action.apply(self._stage.connection, local_actor()).as_json()
        words = [
            "gatekeeper quarantine redrive",
            self._stage.contract.path.name,
            flags,
            fix and f"--fix '{fix}'",
            "--apply",
        ]
        self._say(f"   $ {' '.join(filter(None, words))}")
        self._say(f"     {report['released']:,} released, {report['remaining']:,} left in quarantine")

    def _account(self) -> None:
        stage = self._stage
        report = audit(stage.connection, self._topics, self._group, EVERYTHING, time.time_ns() // 1_000_000)
        fates = ", ".join(f"{count:,} {fate}" for fate, count in report.counts.most_common() if count)
        self._say(
            f"   $ gatekeeper audit {stage.contract.path.name}\n     {counted(report.records, 'record')}: {fates}"
        )
        truth = {hour["event_time"]: hour["temp"] for hour in self._hours}
        chunks = TopicHistory(stage.connection, self._topics.validated).read_columns(stage.contract.expectation)
        read = [row for _, columns in chunks for row in columns.frame.select("event_time", "temp").iter_rows()]
        right = {moment for moment, temp in read if abs(temp - truth[moment]) < 1e-9}
        reading = f"A model that reads {self._topics.validated} gets {counted(len(read), 'record')}"
        self._say(_wrapped("", f"{reading}, and the true temperature of {len(right):,} of the {len(truth):,} hours."))


def _wrapped(label: str, text: str) -> str:
    return textwrap.fill(
        printable(text), _WIDTH, initial_indent=f"   {label}", subsequent_indent=" " * (3 + len(label))
    )
