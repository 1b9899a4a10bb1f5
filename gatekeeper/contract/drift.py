"""Each field's drift settings and profile, with the mistakes that only the two together reveal."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from gatekeeper.contract.diagnostics import ContractCode, Findings, Mistake, Where
from gatekeeper.contract.document import FIXED_KEYS, Document, Drift, Levels
from gatekeeper.contract.model import Field
from gatekeeper.contract.profile import REFIT, Profile, kind_of, read_profile

REFIT_FIRST = "run `gatekeeper learn` with --update to make one"


class DriftSettings:
    def __init__(self, document: Document, folder: Path, findings: Findings, *, refitting: bool) -> None:
        """While `refitting`, the profile is about to be replaced, so it is neither read nor missed."""
        self._findings = findings
        self._size = document.window.size
        self._shared = Drift().under(document.drift)
        self._has_profile = refitting or ("profile",) in findings.keys
        self.path = None if document.profile is None else folder / document.profile
        self.profile: Profile | None = None
        if self.path and not refitting:
            try:
                self.profile = read_profile(self.path)
            except Mistake as mistake:
                findings.add(("profile",), "bad_profile", mistake.message, mistake.hint)

    def applied(self, fields: Mapping[str, Field], where: Where) -> dict[str, Field]:
        """The fields with their settings resolved: the contract's, then those of what holds them, then their own."""
        stated = {field.column.path: field.drift for field in fields.values()}
        resolved = {}
        for name, field in fields.items():
            drift, path = self._shared, field.column.path
            for length in range(len(path) + 1):
                drift = drift.under(stated.get(path[:length]))
            drift = drift.model_copy(update={"mode": drift.mode or ("learned" if self._has_profile else "none")})
            self._check_settings(drift, field.drift, (*where, name, "drift"))
            self._check_profile(drift, field, (*where, name))
            resolved[name] = replace(field, drift=drift)
        return resolved

    def _check_settings(self, drift: Drift, own: Drift, where: Where) -> None:
        def report(key: str, code: ContractCode, message: str, hint: str, *, error: bool = False) -> None:
            place = (*where, key) if key in own.model_fields_set else ("drift", key)
            self._findings.add(place, code, message, hint, severity="error" if error else "warning")

        if drift.mode == "learned" and not self._has_profile:
            report("mode", "no_profile", "learned checks need a profile, and none is named", REFIT_FIRST, error=True)
        if drift.mode != "fixed":
            for key in own.model_fields_set.intersection(FIXED_KEYS):
                report(key, "unused_threshold", f"{key} is only used by fixed checks", "add `mode: fixed`")
            return
        if not self._has_profile:
            message = "without a profile there is no training data, so PSI and the mean are not checked"
            report("mode", "no_profile", message, REFIT_FIRST)
        elif drift.min_sample > self._size and (drift.psi.warn or drift.psi.stop):
            message = f"PSI needs {drift.min_sample} values, and a window has only {self._size}"
            report("min_sample", "unused_threshold", message, "lower min_sample, or use a larger window")
        for key in FIXED_KEYS:
            levels = getattr(drift, key)
            if isinstance(levels, Levels) and levels.warn and levels.stop and levels.warn > levels.stop:
                message = f"{key} stops at {levels.stop:g}, before it warns at {levels.warn:g}"
                report(key, "unused_threshold", message, "give both, as in {warn: 0.1, stop: 0.25}")

    def _check_profile(self, drift: Drift, field: Field, where: Where) -> None:
        if self.profile is None:
            return
        add, learned = self._findings.add, self.profile.fields.get(field.name)
        if learned and field.column.sensitive and (learned.scale or learned.codes or learned.training.shares):
            message = f"{field.name} is sensitive, but the profile still holds values of it"
            add(where, "stale_profile", message, REFIT, at_key=True, severity="warning")
        if drift.mode != "learned":
            return
        if self.profile.window_size != self._size:
            message = f"the profile's limits hold for windows of {self.profile.window_size} records, not {self._size}"
            add(("profile",), "stale_profile", message, f"restore window.size, or {REFIT}")
        if learned is None or learned.kind != kind_of(field.column):
            message = f"the profile knows no {field.column.type} field {field.name}, so its drift is not checked"
            add(where, "stale_profile", message, REFIT, at_key=True, severity="warning")
