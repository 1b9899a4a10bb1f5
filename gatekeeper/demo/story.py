"""The demo's story: two mistakes, each by one pod of several, what the gate makes of them, and the way back."""

import json
import random
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing

from gatekeeper.audit.accounting import audit
from gatekeeper.demo.hours import SCHEMA_FILE, Hour, hours_after, in_fahrenheit, in_percent
from gatekeeper.demo.stage import PODS, PodRecord, Stage
from gatekeeper.kafka.history import TopicHistory
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.registry.client import Registry
from gatekeeper.kafka.run_settings import group_name, topics_of
from gatekeeper.quarantine.actions.repair.action import RepairIncident
from gatekeeper.quarantine.entries import EVERYTHING, QuarantineEntry, Selection, read_entries
from gatekeeper.state.decisions import local_actor
from gatekeeper.wording import counted, printable

_GARBAGE = [b'{"temp": 21.5}', b"\x1f\x8b\x08\x00 half a zip", b"\x00\x00\x0f\x42\x3f\x02"]
_WIDTH = 100
_SEQUEL_HOURS = 2000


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
        self._pods = random.Random(1).choices(PODS, k=len(hours))
        self._schema = json.loads(SCHEMA_FILE.read_text())

    def tell(self) -> None:
        stage, hours = self._stage, self._hours
        renamed = json.loads(SCHEMA_FILE.read_text().replace('"temp"', '"temperature"'))

        self._title("1. In mid-window, pod-3 switches to Fahrenheit for a while. Its schema does not change at all.")
        wrong = self._sent_by("pod-3", self._part(0.4, 0.6))
        values = stage.encode(self._schema, (in_fahrenheit(hours[at]) for at in wrong))
        held = self._play(self._part(0, 0.75), dict(zip(wrong, values, strict=True)))
        self._title("2. One command works out the repair, checks it against the validated records, and applies it.")
        self._repair(held)

        self._title("3. pod-2 renames temp. Both names have a default, so a registry passes it and a model reads 0.")
        wrong = self._sent_by("pod-2", self._part(0.8, 0.9))
        values = stage.encode(renamed, (hours[at] | {"temperature": hours[at]["temp"]} for at in wrong))
        self._repair(self._play(self._part(0.75, 1), dict(zip(wrong, values, strict=True))))

        self._title("4. A stray script sends garbage. No repair could mend that, so it waits.")
        self._explain(self._held(stage.send([PodRecord("laptop", value) for value in _GARBAGE])))
        self._title("5. Nothing was lost, and nothing came twice.")
        self._account()

    def leave_incidents(self) -> None:
        """One more mistake and one real change, whose records are left waiting."""
        hours = hours_after(self._hours[-_SEQUEL_HOURS:])
        pods, half = self._pods[: len(hours)], len(hours) // 2
        sent = list(zip(pods, hours, strict=True))

        self._title("6. For you to repair: for a while, pod-4 sends humidity in percent.")
        wrong = {at for at in range(half // 5, 4 * half // 5) if pods[at] == "pod-4"}
        self._leave([(pod, in_percent(hour) if at in wrong else hour) for at, (pod, hour) in enumerate(sent[:half])])

        more = round(2 * max(hour["count"] for hour in self._hours), -2)
        self._title(f"7. For you to accept: rides become free, and there really are {more:,} more of them an hour.")
        self._leave([(pod, hour | {"count": hour["count"] + more}) for pod, hour in sent[half:]])

    def _leave(self, sent: Sequence[tuple[str, Hour]]) -> None:
        values = self._stage.encode(self._schema, (hour for _, hour in sent))
        records = [PodRecord(pod, value) for (pod, _), value in zip(sent, values, strict=True)]
        self._explain(self._held(self._stage.send(records)))

    def _part(self, first_share: float, last_share: float) -> range:
        return range(round(first_share * len(self._hours)), round(last_share * len(self._hours)))

    def _sent_by(self, pod: str, part: range) -> list[int]:
        return [at for at in part if self._pods[at] == pod]

    def _play(self, part: range, faulty: dict[int, bytes]) -> list[QuarantineEntry]:
        """Send these hours, with `faulty` in place of some, and compare the outputs with that. Gives what is held."""
        good = self._stage.encode(self._schema, (self._hours[at] for at in part))
        records = [PodRecord(self._pods[at], faulty.get(at, value)) for at, value in zip(part, good, strict=True)]
        offsets = self._stage.send(records)
        entries, passed = self._held(offsets), {moment for moment, _ in self._validated()}
        held = {part[offsets.index(entry.source_offset)] for entry in entries}
        self._say(f"   {'':<6}{'sent':>8}{'faulty':>8}{'validated':>11}{'held':>8}")
        for pod in PODS:
            own = set(self._sent_by(pod, part))
            validated = sum(self._hours[at]["event_time"] in passed for at in own)
            self._say(f"   {pod:<6}{len(own):>8,}{len(own & {*faulty}):>8,}{validated:>11,}{len(own & held):>8,}")
        leaked, wronged = len(faulty.keys() - held), len(held - faulty.keys())
        self._say(f"   {counted(leaked, 'faulty record')} got through, and {counted(wronged, 'good one')} got held.")
        self._explain(entries)
        return entries

    def _held(self, offsets: range) -> list[QuarantineEntry]:
        within = Selection(first_offset=offsets[0], last_offset=offsets[-1])
        with LogReader(self._stage.connection, self._group) as reader:
            return [entry for chunk in read_entries(reader, self._topics, within) for entry in chunk]

    def _validated(self) -> list[tuple[object, float]]:
        connection, contract = self._stage.connection, self._stage.contract
        with closing(Registry.of(contract, connection, self._group)) as registry:
            chunks = TopicHistory(connection, self._topics.validated).read_columns(registry, contract.expectation)
            return [row for _, columns in chunks for row in columns.frame.select("event_time", "temp").iter_rows()]

    def _explain(self, entries: Sequence[QuarantineEntry]) -> None:
        for reason, count in Counter(entry.reason for entry in entries).items():
            example = next(entry for entry in entries if entry.reason == reason)
            self._say(_wrapped(f"{count:>6,}  {reason:<16}", example.detail))

    def _repair(self, held: Sequence[QuarantineEntry]) -> None:
        contract = self._stage.contract
        for incident in dict.fromkeys(entry.incident for entry in held if entry.incident):
            self._say(f"   $ gatekeeper quarantine repair {contract.path.name} {incident} --apply")
            action = RepairIncident(contract, self._group, incident, describe_topics=False)
            report = action.apply(self._stage.connection, local_actor())
            for sentence in dict.fromkeys(cause.sentence for plan in report.plans for cause in plan.causes):
                self._say(_wrapped("  ", sentence))
            done = report.release
            released = f"{done.fixed.count:,} fixed, {done.redriven.count:,} released as they were"
            self._say(f"     {released}, {done.remaining:,} left in quarantine")

    def _account(self) -> None:
        stage = self._stage
        report = audit(stage.connection, self._topics, self._group, EVERYTHING, time.time_ns() // 1_000_000)
        fates = ", ".join(f"{count:,} {fate}" for fate, count in report.counts.most_common() if count)
        self._say(
            f"   $ gatekeeper audit {stage.contract.path.name}\n     {counted(report.records, 'record')}: {fates}"
        )
        truth, read = {hour["event_time"]: hour["temp"] for hour in self._hours}, self._validated()
        right = {moment for moment, temp in read if abs(temp - truth[moment]) < 1e-9}
        reading = f"A model that reads {self._topics.validated} gets {counted(len(read), 'record')}"
        self._say(_wrapped("", f"{reading}, and the true temperature of {len(right):,} of the {len(truth):,} hours."))


def _wrapped(label: str, text: str) -> str:
    return textwrap.fill(
        printable(text), _WIDTH, initial_indent=f"   {label}", subsequent_indent=" " * (3 + len(label))
    )
