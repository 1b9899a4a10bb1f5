"""What a redrive did, or would do. Values in it are already masked."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from gatekeeper.findings.finding import Finding
from gatekeeper.findings.reasons import Reason
from gatekeeper.findings.record_kinds import HandlingKind
from gatekeeper.quarantine.actions.redrive.examining import Candidate
from gatekeeper.quarantine.actions.seal import PlanSeal
from gatekeeper.state.episodes import GroupState
from gatekeeper.state.ledger import Outcome, StoredLedgerPage
from gatekeeper.wording import HIDDEN, show

_SAMPLES = 3
_MOST_CAUSES = 50


@dataclass
class RedriveGroup:
    """Records that met the same fate: how many, where they lie, and the first few and the last."""

    count: int = 0
    offsets: dict[int, tuple[int, int]] = field(default_factory=dict)
    """By source partition, the first and the last."""
    _samples: list[tuple[int, Candidate]] = field(default_factory=list, repr=False)

    def add(self, partition: int, candidate: Candidate) -> None:
        offset = candidate.record.offset
        self.count += 1
        self.offsets[partition] = self.offsets.get(partition, (offset,))[0], offset
        if candidate.changes:
            # Once there are enough, each takes the place of the last.
            self._samples[_SAMPLES:] = [(partition, candidate)]

    def add_page(self, page: StoredLedgerPage) -> None:
        for partition, edges in page.edges().items():
            if edges:
                first, last = self.offsets.get(partition, (edges[0], 0))
                self.count += sum(edges[1::2]) - sum(edges[::2])
                self.offsets[partition] = min(first, edges[0]), max(last, edges[-1] - 1)

    @property
    def samples(self) -> list[dict[str, Any]]:
        return [
            {
                "partition": partition,
                "offset": candidate.record.offset,
                "changes": [
                    {"field": spec.name, "before": before, "after": HIDDEN if hidden else show(after)}
                    for spec, before, after, hidden in candidate.changes
                ],
            }
            for partition, candidate in self._samples
        ]

    def as_json(self) -> dict[str, Any]:
        offsets = [{"partition": each, "first": first, "last": last} for each, (first, last) in self.offsets.items()]
        return {"count": self.count, "offsets": offsets, "samples": self.samples}


@dataclass
class StillFailing:
    """Records that stay in quarantine for one reason."""

    first: Finding
    records: RedriveGroup = field(default_factory=RedriveGroup)
    acceptable: bool = False
    """`accept` would release some: it is a drift, and they belong to an episode that is still open."""

    @property
    def fails_as_fixed(self) -> bool:
        """The field that fails is one that a fix changed."""
        changed = (change["field"] for sample in self.records.samples for change in sample["changes"])
        return self.first.field in changed

    @property
    def is_refused(self) -> bool:
        """By the validated topic. The finding then quotes Kafka's client."""
        return self.first.kind in (HandlingKind.RELEASE_REFUSED, HandlingKind.RELEASE_REFUSED_FOR_SIZE)


@dataclass
class RedriveReport:
    applied: bool
    validated_topic: str
    redriven: RedriveGroup = field(default_factory=RedriveGroup)
    """Released as they were."""
    fixed: RedriveGroup = field(default_factory=RedriveGroup)
    fixed_clean: RedriveGroup = field(default_factory=RedriveGroup)
    """Those of `fixed` that had broken no record rule."""
    spared: RedriveGroup = field(default_factory=RedriveGroup)
    """Neither fixed nor released, because they broke no record rule and were not selected by name."""
    superseded: RedriveGroup = field(default_factory=RedriveGroup)
    failing: dict[tuple[Reason, str | None], StillFailing] = field(default_factory=dict)
    earlier: Counter[Outcome] = field(default_factory=Counter)
    """Selected, but dealt with by an earlier command."""
    unselected: int = 0
    unsure: int = 0
    """Left by a repair, because the data does not say what they should be."""
    past_retention: int = 0
    """Released records that are older than the validated topic keeps them."""
    changelog: bool | None = False
    """Whether a later record of a key replaces an earlier one. None where the topic's settings could not be read."""
    seal: PlanSeal = field(default_factory=lambda: PlanSeal(""))

    @property
    def released(self) -> int:
        return self.redriven.count + self.fixed.count

    @property
    def remaining(self) -> int:
        """Selected records that are still waiting afterwards."""
        return self.unsure + self.spared.count + sum(cause.records.count for cause in self.failing.values())

    @property
    def selected(self) -> int:
        return self.released + self.superseded.count + self.remaining

    @property
    def drifting(self) -> list[StillFailing]:
        return [cause for (reason, _), cause in self.failing.items() if reason is Reason.DRIFT]

    def about_to_apply(self) -> "RedriveReport":
        """Of a dry run, only what it says of the records that stay."""
        groups: dict[str, Any] = {name: RedriveGroup() for name in ("redriven", "fixed", "fixed_clean", "superseded")}
        return replace(self, applied=True, past_retention=0, **groups)

    def add_pages(self, pages: Iterable[StoredLedgerPage]) -> None:
        """Count what the same run did before it was cut short. The ledger has no samples of that."""
        groups = {Outcome.FIXED: self.fixed, Outcome.SUPERSEDED: self.superseded}
        for page in pages:
            groups.get(page.outcome, self.redriven).add_page(page)

    def fail(self, partition: int, candidate: Candidate, found: Finding) -> None:
        # A writer's schema can name any number of fields.
        known = (found.reason, found.field) in self.failing or len(self.failing) < _MOST_CAUSES
        key = found.reason, found.field if known else None
        self.failing.setdefault(key, StillFailing(found)).records.add(partition, candidate)

    def mark_acceptable(self, gates: GroupState) -> None:
        for failing in self.drifting:
            failing.acceptable = any(
                episode.end is None and episode.first_offset <= last
                for partition, (_, last) in failing.records.offsets.items()
                for episode in gates.episodes.get((partition, failing.first.incident or ""), ())
            )

    def as_json(self) -> dict[str, Any]:
        groups = ("redriven", "fixed", "fixed_clean", "spared", "superseded")
        failing = [
            {"reason": reason, "field": name, "detail": cause.first.detail, **cause.records.as_json()}
            for (reason, name), cause in self.failing.items()
        ]
        return {
            "applied": self.applied,
            "selected": self.selected,
            "released": self.released,
            "remaining": self.remaining,
            **{name: getattr(self, name).as_json() for name in groups},
            "failing": failing,
            "earlier": dict(self.earlier),
            "unselected": self.unselected,
            "past_retention": self.past_retention,
            "changelog": self.changelog,
        }
