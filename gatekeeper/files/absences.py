"""The faults of fields that a table or a record lacks, with a guess at their new names."""

from collections.abc import Collection

from gatekeeper.columns.columns import ColumnSpec, Expectation, FieldPath, path_text
from gatekeeper.findings.finding import Extent, Finding
from gatekeeper.findings.guesses import GuessKind, Renamed
from gatekeeper.findings.record_kinds import ReadingKind
from gatekeeper.wording import nearest, unguessed


class Absences:
    """One level of a table or a record, which has the names that are `present`. It serves all that it lacks."""

    def __init__(self, level: FieldPath, present: Collection[str], expectation: Expectation, holder: str) -> None:
        self._level, self._holder = level, holder
        depth, names = len(level), set(present)
        spellings = {spec.name: (spec.path[depth], path_text(spec.path[depth:])) for spec in expectation.below(level)}
        listed = {name for pair in spellings.values() for name in pair}
        self._fresh = [name for name in present if name not in listed]
        required = (spec.name for spec in expectation.below(level) if depth >= spec.optional_steps)
        self._unguessed = unguessed([name for name in required if names.isdisjoint(spellings[name])], len(self._fresh))
        self._faults: dict[str, Finding] = {}

    def fault(self, spec: ColumnSpec) -> Finding:
        if spec.name not in self._faults:
            guessed = self._fresh and spec.name not in self._unguessed
            new_name = nearest(path_text(spec.path[len(self._level) :]), self._fresh) if guessed else None
            guess = GuessKind.RENAMED.guess(Renamed(path_text((*self._level, new_name)))) if new_name else None
            found = ReadingKind.MISSING_FIELD.finding(spec.name, guess=guess, extent=Extent.SCHEMA, holder=self._holder)
            self._faults[spec.name] = found
        return self._faults[spec.name]
