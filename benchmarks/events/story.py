"""The events, and what the user does about each. Traffic goes on while the commands run."""

import json
import re
import shutil
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from typing import Any

from benchmarks.events.desk import Desk, Received
from benchmarks.events.model import SizeModel
from benchmarks.events.outcomes import Errors, FaultOutcome, SaleOutcome
from benchmarks.events.traffic import HISTORY_RECORDS, PARTITIONS, TOPIC, Line, Place, Sent, Traffic, as_listed
from gatekeeper.contract.loader import load_contract
from tests.support.gate import GateProcess

EVENT_RECORDS = 10_800
"""Three minutes at 60 a second."""
CALM_RECORDS = 3000
_SAMPLE_EVERY_S = 0.2


def max_hold_s(rate: int) -> int:
    """A third of an event."""
    return max(1, EVENT_RECORDS // 3 // rate)


def learn_contract(desk: Desk, rate: int) -> None:
    desk.command("learn", "--topic", TOPIC, "--output", desk.contract)
    suggested, stated = r"(?m)^# drift: \{max_hold: \w+\}$", f"drift: {{max_hold: {max_hold_s(rate)}s}}"
    text, count = re.subn(suggested, stated, desk.contract.read_text())
    if count != 1:
        raise LookupError(f"learn suggested no max_hold:\n{text}")
    desk.contract.write_text(text)


class Story:
    def __init__(self, desk: Desk, traffic: Traffic, gate: GateProcess) -> None:
        self._desk, self._traffic, self._gate = desk, traffic, gate
        self._model = SizeModel([each.line for each in traffic.sent[:HISTORY_RECORDS]])

    def cents(self, title: str, key: str, culprit: str) -> FaultOutcome:
        """The lines that have this value are priced in cents. Once that has ended, the user repairs them."""
        desk, traffic = self._desk, self._traffic
        numbers = traffic.change(lambda line: line["price"] * (100 if line[key] == culprit else 1), EVENT_RECORDS)
        samples = self._watch_until(numbers.stop)
        sent = self._judged(numbers.start, numbers.stop + CALM_RECORDS)
        before, incidents = desk.validated(), self._incidents_since(sent[0])
        causes, listed = set(), set()
        for name in sorted({episode["name"] for each in incidents for episode in each["episodes"]}):
            repair = desk.command("quarantine", "repair", desk.contract, name, "--apply")
            causes |= {one["cause"] for episode in repair["episodes"] for one in episode["causes"]}
            listed |= _places(desk.command("quarantine", "escaped", desk.contract, name))
        faulty = {each.place for each in sent if each.is_changed}
        leaked, after = faulty & before.keys(), desk.validated()
        unlisted = [
            after[one.place].line for one in sent[:EVENT_RECORDS] if one.place in after and one.place not in listed
        ]
        return FaultOutcome(
            title=title,
            good_held=sum(each.place not in before and not each.is_changed for each in sent),
            named=_named(incidents),
            causes=sorted(causes),
            **self._after_release(sent, before, after, {each.place: each.line["price"] for each in sent}),
            culprit=culprit,
            faulty=len(faulty),
            leaked=len(leaked),
            listed_leaks=len(listed & leaked),
            listed_good=len(listed - leaked),
            error_without_listed=self._model.error(unlisted),
            open_after_s=next((at_s - sent[0].time_ms / 1000 for at_s, is_open in samples if is_open), None),
            closings=sum(was_open and not is_open for (_, was_open), (_, is_open) in pairwise(samples)),
        )

    def sale(self, percent: int) -> SaleOutcome:
        """All prices fall, and the user accepts that. When the sale ends, so does the acceptance."""
        desk, traffic = self._desk, self._traffic
        logged = len(self._gate.logs("incident_opened"))
        first = traffic.change(lambda line: round(line["price"] * (1 - percent / 100), 2)).start
        during = self._judged(first, first + EVENT_RECORDS)
        before, incidents = desk.validated(), self._incidents_since(during[0])
        conversions = self._conversions_since(during[0])
        open_fields = {each["field"] for each in incidents for one in each["episodes"] if one["ended"] is None}
        for name in sorted({one["name"] for each in incidents for one in each["episodes"]}):
            desk.command("accept", desk.contract, name, "--note", "a sale")
        accepted = len(traffic.sent)
        sent = self._judged(first, accepted + CALM_RECORDS)
        held = [each for each in during if each.place not in before]
        after = desk.validated()
        passed = {place: one for place, one in after.items() if not one.is_released}
        marked = [each.place for each in sent if each.place in passed and passed[each.place].is_marked]
        outcome = SaleOutcome(
            title=f"A sale, {percent}% off",
            good_held=len(held),
            named=_named(incidents),
            causes=sorted({each["likely_cause"] for each in incidents if each["likely_cause"]}),
            **self._after_release(sent, passed, after, {each.place: each.price for each in sent}),
            conversions=conversions,
            partitions_marked=len({partition for partition, _ in marked}),
            marked=len(marked),
            warnings=sum(line["action"] == "warn" for line in self._gate.logs("incident_opened")[logged:]),
            longest_hold_s=_longest_hold_s(held),
            max_hold_s=max_hold_s(traffic.rate),
            window_s=load_contract(desk.contract).window.size * PARTITIONS / traffic.rate,
            troubled_after=sum(one.place not in passed or passed[one.place].is_marked for one in sent[-CALM_RECORDS:]),
        )
        self.close_shop()
        for name in sorted(open_fields):
            desk.command("accept", desk.contract, "--field", name, "--undo")
        traffic.change(as_listed)
        traffic.start()
        return outcome

    def calm(self) -> int:
        """Let good records flow. Returns how many of them were held or marked."""
        first = len(self._traffic.sent)
        sent, validated = self._judged(first, first + CALM_RECORDS), self._desk.validated()
        return sum(each.place not in validated or validated[each.place].is_marked for each in sent)

    def update(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """Learn from the source again, which the running gate takes up. Returns what `learn` and `diff` say."""
        desk, gate, old = self._desk, self._gate, self._desk.folder / "before"
        old.mkdir()
        for path in desk.folder.glob(f"{TOPIC}.*"):
            shutil.copy(path, old)
        learned = desk.command("learn", "--topic", TOPIC, "--update", "--output", desk.contract)
        gate.wait_for(lambda: gate.logs("contract_reloaded"), 60, "the new profile")
        return learned, desk.command("diff", old / desk.contract.name, desk.contract)

    def close_shop(self) -> None:
        """Stop the traffic, and wait for its last verdict."""
        self._traffic.stop()
        self._judged(0, len(self._traffic.sent))

    def _watch_until(self, count: int) -> list[tuple[float, bool]]:
        """Until so many are sent: the time, and whether the gate's metrics show an open incident."""
        samples, deadline_s = [], time.time() + 60 + (count - len(self._traffic.sent)) / self._traffic.rate
        while len(self._traffic.sent) < count:
            if time.time() > deadline_s:
                raise TimeoutError("the traffic has stopped")
            samples.append((time.time(), self._gate.metric("open_incidents") > 0))
            time.sleep(_SAMPLE_EVERY_S)
        return samples

    def _judged(self, first: int, stop: int) -> list[Sent]:
        """These records, once each has its verdict."""
        self._watch_until(stop)
        sent = self._traffic.sent[first:stop]
        last_offsets = dict(each.place for each in sent)

        def are_judged() -> bool:
            committed = self._desk.committed()
            return all(committed.get(partition, 0) > offset for partition, offset in last_offsets.items())

        self._gate.wait_for(are_judged, 120, "verdicts")
        return sent

    def _incidents_since(self, first: Sent) -> list[dict[str, Any]]:
        summary = self._desk.command("quarantine", "summary", self._desk.contract, "--since", _time_text(first))
        return summary["incidents"]

    def _conversions_since(self, first: Sent) -> int:
        return sum(
            any(
                "conversion" in finding.get("guess", {})
                for finding in json.loads(each["gatekeeper.finding"])["findings"]
            )
            for each in self._desk.quarantined_headers()
            if int(each["gatekeeper.timestamp"]) >= first.time_ms
        )

    def _after_release(
        self,
        sent: Sequence[Sent],
        before: Mapping[Place, Received],
        after: Mapping[Place, Received],
        true_prices: Mapping[Place, float],
    ) -> dict[str, Any]:
        """The part of an `Outcome` that the topics show. `before` is what the gate itself had validated."""
        source = self._desk.source()
        held = [each for each in sent if each.place not in before]
        released = [each for each in held if each.place in after]
        during = sent[:EVENT_RECORDS]

        def error_on(validated: Mapping[Place, Received]) -> float:
            return self._model.error([validated[each.place].line for each in during if each.place in validated])

        def truth(each: Sent) -> Line:
            return source[each.place] | {"price": true_prices[each.place]}

        return {
            "records": len(during),
            "released": len(released),
            "wrong": sum(after[each.place].line != truth(each) for each in released),
            "left": len(held) - len(released),
            "errors": Errors(
                self._model.error([each.line for each in during]),
                self._model.error([source[each.place] for each in during]),
                error_on(before),
                error_on(after),
            ),
        }


def _time_text(sent: Sent) -> str:
    return datetime.fromtimestamp(sent.time_ms / 1000, UTC).isoformat()


def _named(incidents: Sequence[dict[str, Any]]) -> list[str]:
    return sorted({episode["sent_by"] or "all records" for each in incidents for episode in each["episodes"]})


def _places(escaped: dict[str, Any]) -> set[Place]:
    return {
        (part["partition"], offset)
        for episode in escaped["episodes"]
        for part in episode["partitions"]
        for first, last in part["source_offsets"]
        for offset in range(first, last + 1)
    }


def _longest_hold_s(held: Sequence[Sent]) -> float:
    """From a partition's first held record to its last."""
    times_ms = [[each.time_ms for each in held if each.place[0] == partition] for partition in range(PARTITIONS)]
    return max((own[-1] - own[0] for own in times_ms if own), default=0) / 1000
