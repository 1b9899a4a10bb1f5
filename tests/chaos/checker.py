"""Compares a source topic with its two outputs, using only Kafka's client and what the headers are documented to be."""

from collections import Counter
from dataclasses import dataclass, field

from tests.support.topics import read_all


@dataclass
class Findings:
    records: int = 0
    lost: int = 0
    duplicated: int = 0
    reordered: int = 0
    changed: int = 0
    verdicts: dict = field(default_factory=dict, repr=False)
    """By source partition and offset: None for validated, or the reason, field and incident."""

    @property
    def clean(self):
        return self.records > 0 and self.lost == self.duplicated == self.reordered == self.changed == 0


def check_topics(bootstrap, source, validated, quarantine):
    return check(*(read_all(bootstrap, topic, timeout=600) for topic in (source, validated, quarantine)))


def check(source, validated, quarantined):
    """Each argument is a list of messages, in the order of their own topic's partitions and offsets."""
    originals = {(m.partition(), m.offset()): _content(m, m.timestamp()[1]) for m in source}
    findings = Findings(records=len(originals))
    copies = Counter()
    for messages in (validated, quarantined):
        last_offsets = {}
        for message in messages:
            added = {name: value.decode() for name, value in message.headers() if name.startswith("gatekeeper.")}
            partition, offset = place = tuple(map(int, added["gatekeeper.source"].split("/")[1:]))
            timestamp = message.timestamp()[1] if messages is validated else int(added["gatekeeper.timestamp"])
            copies[place] += 1
            findings.changed += originals.get(place) != _content(message, timestamp)
            findings.reordered += copies[place] == 1 and offset < last_offsets.get(partition, -1)
            last_offsets[partition] = max(offset, last_offsets.get(partition, -1))
            why = tuple(added.get(f"gatekeeper.{name}") for name in ("reason", "field", "incident"))
            findings.verdicts[place] = None if messages is validated else why
    findings.lost = sum(place not in copies for place in originals)
    findings.duplicated = sum(count - 1 for count in copies.values())
    return findings


def _content(message, timestamp):
    own_headers = tuple(header for header in message.headers() or () if not header[0].startswith("gatekeeper."))
    return hash((message.partition(), message.key(), message.value(), timestamp, own_headers))
