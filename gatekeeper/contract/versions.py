"""A contract's versions: their order, the size of a step between two, and the pins that select them."""

import re
from enum import IntEnum

_VERSION = re.compile(r"v?(\d{1,9})(?:\.(\d{1,9}))?(?:\.(\d{1,9}))?(?:-([0-9A-Za-z.-]*))?(?:\+[0-9A-Za-z.+-]*)?")
Rank = tuple[tuple[int, ...], bool, tuple[tuple[bool, int, str], ...]]


class VersionStep(IntEnum):
    """How much a change matters to a consumer, and so which part of the version has to rise."""

    NONE = 0
    PATCH = 1
    MINOR = 2
    MAJOR = 3

    def __str__(self) -> str:
        return self.name.lower()


def is_version(text: str) -> bool:
    return _VERSION.fullmatch(text) is not None


def rank(version: str) -> Rank:
    """Sorts as semantic versioning says: a pre-release comes before its release, and a +build is ignored."""
    numbers, pre = _parts(version)
    words = tuple((not word.isdigit(), int(word) if word.isdigit() else 0, word) for word in (pre or "").split("."))
    return (*numbers, 0, 0)[:3], pre is None, words


def bump_between(old: str, new: str) -> VersionStep:
    """The largest change that going from one version to the other may carry."""
    (before, released, _), (after, _, _) = rank(old), rank(new)
    if rank(new) <= rank(old):
        return VersionStep.NONE
    if before != after:
        return VersionStep(3 - next(index for index in range(3) if before[index] != after[index]))
    # Until it is released, a version may still take any change that its own number announces.
    announced = VersionStep.PATCH if after[2] else VersionStep.MINOR if after[1] else VersionStep.MAJOR
    return VersionStep.NONE if released else announced


def bumped(version: str, level: VersionStep) -> str:
    major, minor, patch = rank(version)[0]
    following = {VersionStep.MAJOR: (major + 1, 0, 0), VersionStep.MINOR: (major, minor + 1, 0)}
    return ".".join(map(str, following.get(level, (major, minor, patch + 1))))


def selects(pin: str, version: str) -> bool:
    """`2` selects 2.x.y and `2.1` selects 2.1.y. Only its whole name selects a pre-release."""
    numbers, pre = _parts(pin)
    if pre is not None:
        return rank(pin) == rank(version)
    found, released, _ = rank(version)
    return released and found[: len(numbers)] == numbers


def _parts(text: str) -> tuple[tuple[int, ...], str | None]:
    match = _VERSION.fullmatch(text)
    if match is None:
        raise ValueError(f"{text!r} is not a version")
    return tuple(int(number) for number in match.groups()[:3] if number), match[4]
