"""The exit codes of every command."""

from enum import IntEnum


class Exit(IntEnum):
    CLEAN = 0  # All is well.
    FINDINGS = 1  # The command worked, and found something wrong with the data, a contract or a schema.
    UNUSABLE = 2  # A flag, a contract or a file cannot be used.
    ENVIRONMENT = 3  # Kafka, the registry or the machine failed, or an ACL is missing.
