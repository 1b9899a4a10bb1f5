"""What a redrive is asked to do."""

from dataclasses import dataclass, replace
from functools import cached_property

from gatekeeper.contract.model import Contract
from gatekeeper.contract.sql import names_in
from gatekeeper.errors import UnusableInput
from gatekeeper.formats.framing import FRAME_HEADERS
from gatekeeper.quarantine.actions.repair.fixes import Fix
from gatekeeper.quarantine.entries import EVERYTHING, QuarantineEntry, Selection
from gatekeeper.state.decisions import Actor
from gatekeeper.state.ledger import LedgerEntry, Outcome

_NEEDED_HEADERS = {*FRAME_HEADERS, "__key_schema_id", "apicurio.key.globalId", "apicurio.key.contentId"}


@dataclass(frozen=True)
class Waiver:
    """An incident that was accepted as a real change, in some offsets of one partition."""

    incident: str
    partition: int
    offsets: range


@dataclass(frozen=True)
class RedriveRequest:
    """Which records, how they are changed, and which of the rules that hold them are waived."""

    selection: Selection = EVERYTHING
    where: str | None = None
    fixes: tuple[Fix, ...] = ()
    dropped_headers: frozenset[str] = frozenset()
    dismissed: bool = False
    """Take dismissed records too."""
    force: bool = False
    """Release records that only a window rule holds."""
    waivers: tuple[Waiver, ...] = ()
    """Only `Accept` sets them. Where there are any, only their records are selected."""

    def __post_init__(self) -> None:
        if self.where is not None and not self.where.strip():
            raise UnusableInput("--where is empty", "give a condition, such as \"city = 'Tura'\"")
        for name in self.dropped_headers.intersection(_NEEDED_HEADERS):
            raise UnusableInput(f"--drop-header {name} would make records unreadable", "it holds their schema's id")

    def selects(self, entry: QuarantineEntry) -> bool:
        """Going by its headers alone. `where` is applied later, since it needs the record's value."""
        return self.selection.matches(entry) and (
            not self.waivers or self.waives(entry.incident, entry.source_partition, entry.source_offset)
        )

    def waives(self, incident: str | None, partition: int, offset: int) -> bool:
        return any((incident, partition) == (w.incident, w.partition) and offset in w.offsets for w in self.waivers)

    @property
    def may_fix_clean_records(self) -> bool:
        """A record that broke no record rule may be good, so a fix changes it only where it is selected by name."""
        return self.where is not None or _names_records(self.selection)

    @cached_property
    def exact(self) -> bool:
        """Whether the selection separates bad records from good ones.

        One by the suspect value does not: `temp > 50` leaves out the Fahrenheit readings of a cold day.
        """
        fixed = {name for fix in self.fixes for name in (fix.field, *names_in(fix.sql))}
        if self.where is None:
            return _names_records(self.selection)
        return not names_in(self.where) & fixed

    def ledger_entry(self, contract: Contract, actor: Actor, note: str, run: str) -> LedgerEntry:
        """What the ledger keeps of one run of this request. The writer sets each page's outcome."""
        entry = LedgerEntry(
            Outcome.REDRIVEN,
            actor.name,
            actor.at,
            note.strip(),
            contract.label,
            fixes=tuple(fix.shown(contract) for fix in self.fixes),
            exact=self.exact,
            forced=self.force,
            run=run,
        )
        selection = self.selection
        is_scattered = selection.schema_ids or selection.keys or selection.headers or selection.episodes
        if not self.exact or self.where is not None or is_scattered:
            return entry
        offsets = selection.first_offset or 0, 2**63 if selection.last_offset is None else selection.last_offset
        return replace(entry, offsets=offsets, partitions=tuple(sorted(selection.partitions)))


def _names_records(selection: Selection) -> bool:
    """Whether it goes by something that the producer did, and not only by what the gate made of it."""
    by_offsets = selection.first_offset is not None or selection.last_offset is not None
    return by_offsets or bool(selection.schema_ids or selection.headers)
