"""Every kind of finding about a window, with its words."""

from enum import unique

from gatekeeper.findings.finding import FindingKind
from gatekeeper.findings.reasons import Reason


@unique
class WindowKind(FindingKind):
    FAIL_SHARE = (
        "fail_share",
        Reason.FAIL_SHARE,
        "{field} breaks its rules in {failing} of {total} records",
        "{one_key:if}, all with one key",
        ", all with schema id {schema_id}",
        ", over the limit of {limit:percent}, so its meaning may have changed",
    )
    NULL_SHARE = (
        "null_share",
        Reason.NULL_SHARE,
        "{field} is null in {nulls} of {total} values, expected at most {limit:percent}",
    )
    STUCK = "stuck", Reason.STUCK, "{field} is stuck at {value:value} in all {total} values, expected to vary"
