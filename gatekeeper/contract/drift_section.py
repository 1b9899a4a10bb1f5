"""The `drift` key of a contract or a field, and the form of each of its values."""

import re
from datetime import timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator

from gatekeeper.contract.diagnostics import Mistake
from gatekeeper.contract.literals import parse_duration
from gatekeeper.findings.reasons import Action

FIXED_KEYS = ("median", "p5", "p95", "trailing", "psi", "min_sample", "mean_ratio", "null_ratio")


def _threshold(text: object) -> object:
    if not isinstance(text, str):
        return text
    if text.lower() in ("none", "off", "false"):
        return None
    return float(text[:-1]) / 100 if re.fullmatch(r"\d+(\.\d+)? ?%", text) else text


def _above(least: int) -> AfterValidator:
    def check(number: float | None) -> float | None:
        if number is not None and not least < number < 1e9:
            raise Mistake(f"{number:g} is no usable threshold", f"give a number above {least}, or none to turn it off")
        return number

    return AfterValidator(check)


def _trailing(text: object) -> timedelta:
    span = parse_duration(text)
    if span < timedelta(seconds=1):
        raise Mistake("it must be at least 1s", "give a longer time, such as 30d")
    return span


def _window_action(action: Action) -> Action:
    if action is Action.DEFAULT:
        raise Mistake("a default cannot mend a window", "use quarantine, warn or halt")
    return action


def _levels(value: object) -> object:
    """Lets one number stand for the level that stops, and none for no level at all."""
    if value is None or isinstance(value, str):
        return {"stop": value} if _threshold(value) is not None else {"warn": None, "stop": None}
    return value


Threshold = Annotated[float | None, BeforeValidator(_threshold), _above(0)]
Ratio = Annotated[float | None, BeforeValidator(_threshold), _above(1)]


class Levels(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    warn: Threshold = None
    stop: Threshold = None


class Drift(BaseModel):
    """How a field's distribution is judged. A mode of None stands for `learned` where there is a profile."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    mode: Literal["learned", "fixed", "none"] | None = None
    on_fail: Annotated[Action, AfterValidator(_window_action)] = Action.QUARANTINE
    median: Annotated[Levels, BeforeValidator(_levels)] = Levels(warn=0.2, stop=0.5)
    p5: Annotated[Levels, BeforeValidator(_levels)] = Levels(warn=0.5)
    p95: Annotated[Levels, BeforeValidator(_levels)] = Levels(warn=0.5)
    trailing: Annotated[timedelta, PlainValidator(_trailing)] = timedelta(days=30)
    psi: Annotated[Levels, BeforeValidator(_levels)] = Levels(warn=0.1, stop=0.25)
    min_sample: Annotated[int, Field(ge=1)] = 100
    mean_ratio: Ratio = 2.0
    null_ratio: Ratio = 3.0

    def under(self, inner: "Drift | None") -> "Drift":
        """These settings, with whatever a field states for itself on top."""
        if inner is None:
            return self
        stated = {key: getattr(inner, key) for key in inner.model_fields_set}
        for key, levels in stated.items():
            if isinstance(levels, Levels):
                own = {level: getattr(levels, level) for level in levels.model_fields_set}
                stated[key] = getattr(self, key).model_copy(update=own)
        return self.model_copy(update=stated)
