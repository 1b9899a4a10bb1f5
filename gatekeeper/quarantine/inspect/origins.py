"""The episodes that a summary's problem is made of, and who sent its records."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

from gatekeeper.contract.model import Contract
from gatekeeper.errors import EnvironmentFailure
from gatekeeper.findings.subset import Subset, SubsetSource
from gatekeeper.judge.subsets import value_digest
from gatekeeper.kafka.log_reader import LogReader
from gatekeeper.kafka.records import header_values, headers_of
from gatekeeper.quarantine.episode_names import WholeEpisode, joined
from gatekeeper.quarantine.inspect.tally import ProblemTally
from gatekeeper.state.episodes import Episode, EpisodePlace

_MOST_OFFSETS = 200_000
"""A summary reads no more of the source than this for one problem."""
WholesByPart = Mapping[EpisodePlace, WholeEpisode]


def wholes_by_part(parts: Iterable[Episode]) -> WholesByPart:
    return {part.place: whole for whole in joined(parts) for part in whole.parts}


@dataclass(frozen=True)
class ProblemOrigin:
    wholes: tuple[WholeEpisode, ...] = ()
    """Over all partitions, the earliest first."""
    sent_by: str | None = None
    """The label of the subset that all the counted records belong to."""
    sent_nothing_else: bool = False
    """The source has no other record of that subset from the same time."""

    @classmethod
    def of(cls, contract: Contract, parts: Sequence[Episode], records: int, whole_of: WholesByPart) -> Self:
        in_time = sorted(parts, key=lambda part: part.first_record_ms or 0)
        wholes = tuple(dict.fromkeys(whole_of[part.place] for part in in_time))
        # Records whose episode is no longer stored may be anyone's.
        is_shared = len({part.subset for part in parts}) == 1 and sum(part.records for part in parts) >= records
        return cls(wholes, wholes[0].subset_label(contract) if is_shared else None)

    def checked(self, reader: LogReader, source: str, tally: ProblemTally | None) -> Self:
        """With `sent_nothing_else`. Only a header can be read without the registry, which a summary does not need."""
        subset = self.wholes[0].subset if self.sent_by else None
        if not (subset and subset.source is SubsetSource.HEADER and tally and tally.waiting):
            return self
        return replace(self, sent_nothing_else=_sent_nothing_else(reader, source, tally, subset))


UNKNOWN_ORIGIN = ProblemOrigin()


def _sent_nothing_else(reader: LogReader, source: str, tally: ProblemTally, subset: Subset) -> bool:
    """False where that is not known."""
    with suppress(EnvironmentFailure):
        stored = reader.stored(source)
        rest = stored.keys() - tally.offsets.keys()
        starts, stops = (reader.at_time(source, rest, max(0, each)) for each in (tally.first_ms, tally.last_ms + 1))
        spans = {each: range(starts[each], stops[each]) for each in rest}
        spans |= {each: range(first, last + 1) for each, (first, last) in tally.offsets.items() if each in stored}
        if sum(map(len, spans.values())) <= _MOST_OFFSETS and all(
            span.start >= stored[each].start for each, span in spans.items()
        ):
            values = Counter[bytes | None]()
            for chunk in reader.read(source, spans):
                values.update(header_values(subset.name, map(headers_of, chunk)) or ())
            sent = (
                count for value, count in values.items() if value is not None and value_digest(value) == subset.digest
            )
            return sum(sent) == tally.records
    return False
