"""Compares a source topic with its two outputs, using only Kafka's client and what the headers are documented to be."""

from collections import Counter
from dataclasses import dataclass, field

from tests.chaos.workload import POD_HEADER, TRUTH_HEADER

_ID_BYTES = 5


@dataclass
class Findings:
    records: int = 0
    messages: int = field(default=0, repr=False)
    """In the two outputs."""
    lost: int = 0
    duplicated: int = 0
    reordered: int = 0
    changed: int = 0
    released: int = 0
    """Records that a redrive took from the quarantine."""
    released_twice: int = 0
    released_wrongly: int = 0
    """Not due for release, or not from the place in the quarantine that it names."""
    forgotten: int = 0
    """Due for release, and never released."""
    repaired: int = 0
    """Those of `released` that a repair took."""
    repaired_wrongly: int = 0
    """Released with other values than the producer should have sent."""
    traced: Counter = field(default_factory=Counter)
    """Records that were held as one pod's or one station's."""
    verdicts: dict = field(default_factory=dict, repr=False)
    """By source partition and offset: None for validated, or the reason, field and incident."""

    @property
    def damage(self):
        """Each count that should be 0 and is not."""
        names = ("lost", "duplicated", "reordered", "changed", "released_twice", "released_wrongly", "forgotten")
        names += ("repaired_wrongly",)
        return {name: getattr(self, name) for name in names if getattr(self, name)}

    @property
    def clean(self):
        return self.records > 0 and not self.damage


class Source:
    """What was sent, as digests. Records with `releasable_key` are those that redrives were asked to release."""

    def __init__(self, messages, releasable_key=None):
        self.digests, self.releasable = {}, set()
        for message in messages:
            place = message.partition(), message.offset()
            self.digests[place] = _digest(message, message.value(), _headers(message)[0], message.timestamp()[1])
            if releasable_key and message.key() == releasable_key:
                self.releasable.add(place)


def source_of(message):
    return _place(dict(message.headers())["gatekeeper.source"])


def check(source, validated, quarantined, redriven=False, repaired=None):
    """The outputs are messages, each partition's in order.

    `redriven` says that a redrive has run to its end. `repaired` is the incident whose records repairs may release.
    """
    findings = Findings(records=len(source.digests))
    verdicts, causes, shelved, releases = findings.verdicts, {}, {}, Counter()
    sent_values = {}
    for messages, passed in ((quarantined, False), (validated, True)):
        last_offsets = {}
        for message in messages:
            findings.messages += 1
            own, added = _headers(message)
            partition, offset = place = _place(added["gatekeeper.source"])
            timestamp = message.timestamp()[1] if passed else int(added["gatekeeper.timestamp"])
            # The quarantine topic does not grow with the source, so only a validated record keeps its partition.
            moved = passed and message.partition() != partition
            is_repair = "gatekeeper.redriven" in added and place in sent_values
            value = sent_values[place] if is_repair and added.get("gatekeeper.fixed") else message.value()
            findings.changed += moved or source.digests.get(place) != _digest(message, value, own, timestamp)
            if is_repair:
                findings.repaired += 1
                truth = dict(own).get(TRUTH_HEADER, sent_values[place][_ID_BYTES:])
                findings.repaired_wrongly += message.value()[_ID_BYTES:] != truth
            if "gatekeeper.redriven" in added:
                releases[place] += 1
                findings.released_wrongly += not redriven or shelved.get(place) != _place(added["gatekeeper.redriven"])
            elif place in verdicts:
                findings.duplicated += 1
            else:
                findings.reordered += offset < last_offsets.get(partition, -1)
                last_offsets[partition] = max(offset, last_offsets.get(partition, -1))
                why = None if passed else cause_of(added)
                verdicts[place] = causes.setdefault(why, why)  # one copy of each cause, for a million records
                if passed:
                    continue
                detail = added.get("gatekeeper.detail", b"").decode()
                findings.traced.update(name for name in (POD_HEADER, "station") if f" {name}=" in detail)
                if repaired and place not in source.releasable and _is_held_by(repaired, added):
                    sent_values[place] = message.value()
                if place in source.releasable or place in sent_values:
                    shelved[place] = message.partition(), message.offset()
    findings.lost = sum(place not in verdicts for place in source.digests)
    findings.released, findings.released_twice = len(releases), releases.total() - len(releases)
    findings.forgotten = len(source.releasable - releases.keys()) if redriven else 0
    return findings


def validated_by_one_only(one, other):
    return sum((why is None) != (other.verdicts.get(place) is None) for place, why in one.verdicts.items())


def differing(one, other):
    """How many records two runs judged differently, or only one of them at all."""
    unlike = sum(other.verdicts.get(place, "lost") != verdict for place, verdict in one.verdicts.items())
    return unlike + sum(place not in one.verdicts for place in other.verdicts)


def _headers(message):
    """The producer's own, and the gate's."""
    own, added = [], {}
    for name, value in message.headers() or ():
        if name.startswith("gatekeeper."):
            added[name] = value
        else:
            own.append((name, value))
    return tuple(own), added


def _place(header):
    _, partition, offset = header.split(b"/")
    return int(partition), int(offset)


def cause_of(added):
    return tuple(added.get(f"gatekeeper.{name}", b"").decode() for name in ("reason", "field", "incident"))


def _is_held_by(incident, added):
    """A record that several incidents hold has only one of them in `gatekeeper.incident`."""
    return any(incident.encode() in added.get(f"gatekeeper.{name}", b"") for name in ("incident", "finding"))


def _digest(message, value, own_headers, timestamp):
    return hash((message.key(), value, timestamp, own_headers))
