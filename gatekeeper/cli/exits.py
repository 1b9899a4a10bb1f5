"""The exit codes of every command."""

from enum import IntEnum


class Exit(IntEnum):
    CLEAN = 0
    FINDINGS = 1
    UNUSABLE = 2
    ENVIRONMENT = 3
