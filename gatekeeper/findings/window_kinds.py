"""Every kind of finding about a window, with its words."""

from enum import unique

from gatekeeper.findings.finding import FindingKind
from gatekeeper.findings.reasons import Reason

_LEVELS = "{median:statistic} (p10 to p90: {p10:statistic} to {p90:statistic})"
_USUAL_LEVELS = "{usual_median:statistic} (p10 to p90: {usual_p10:statistic} to {usual_p90:statistic})"
_OVER_LIMIT = ", over the limit of {limit:g}"


def _learned(code: str, *clauses: str) -> tuple[object, ...]:
    """A learned check can narrow its finding to one key or one schema id."""
    return code, Reason.DRIFT, *clauses, "{one_key:if}, through one key", ", through schema id {schema_id}"


def _share(code: str, *clauses: str) -> tuple[object, ...]:
    return _learned(code, "{field} is ", *clauses, " in {share:percent} of values, expected at most {limit:percent}")


@unique
class WindowKind(FindingKind):
    # The rules that a contract states.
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

    # Learned drift: how much of a window is unusual.
    NULLS = _share("nulls", "null")
    ZEROS = _share("zeros", "0")
    EMPTY_TEXT = _share("empty_text", "empty")
    NEGATIVE_VALUES = _share("negative_values", "negative")
    POSITIVE_VALUES = _share("positive_values", "positive")
    FAR_VALUES = _share("far_values", "beyond {magnitude:statistic}", "outside {low:statistic} to {high:statistic}")
    TINY_VALUES = _share("tiny_values", "smaller than {magnitude:statistic}")
    OFF_CALENDAR = _share("off_calendar", "outside {low:statistic} to {high:statistic}")
    NEW_CODES = _share(
        "new_codes",
        "a code that history did not have (",
        "{count:count unknown code}",
        "{codes:values}",
        " and {more} more",
        ")",
    )
    CODE_SHARE = _share("code_share", "{code:value}")
    CODES_SWAPPED = _share("codes_swapped", "{gained:value} in place of {lost:value}")
    ZONE_SHIFT = _share(
        "zone_shift", "a round number of hours or half hours off its usual distance from the Kafka timestamp"
    )
    ODD_HOURS = _share("odd_hours", "at an hour of the day that history did not have")
    OFF_LINE = _share(
        "off_line", "more than {tolerance:statistic} off the line {y} = {slope:statistic} × {x} {intercept:+.4g}"
    )
    UNSEEN_COMBINATIONS = _share(
        "unseen_combinations", "at odds with {partner}, in a combination that history did not have,"
    )

    # Learned drift: how a field moves, and how it is rounded.
    STEP = _learned("step", f"{{field}} has stepped to a median of {_LEVELS}", f", expected near {_USUAL_LEVELS}")
    LOST_SPREAD = _learned(
        "lost_spread", f"{{field}} has lost its spread: the median is {_LEVELS}", f", expected near {_USUAL_LEVELS}"
    )
    TAIL_SIDE = _learned(
        "tail_side",
        "{field} runs from {low:statistic} to {high:statistic} around a median of {median:statistic}",
        "{above:if}, expected its long tail above the median",
        "{below:if}, expected its long tail below the median",
    )
    JUMP = _learned(
        "jump",
        "{field} jumps from {before:statistic} to {after:statistic} within a few records",
        ", which is {times:.1f} times its limit",
    )
    RUN = _learned("run", "{field} is {value:value} in {length:,.0f} values in a row, expected at most {limit:,.0f}")
    NULL_RUN = _learned("null_run", "{field} is null in {length:,.0f} values in a row, expected at most {limit:,.0f}")
    COARSER_GRID = _learned(
        "coarser_grid", "{field} now moves in steps of {step:statistic}, expected steps of {usual_step:statistic}"
    )
    CONVERTED_VALUES = _learned(
        "converted_values", "{field} has values that history never had, and they are its usual ones {rescaling:formula}"
    )
    SLOW_DRIFT = (
        "slow_drift",
        Reason.DRIFT,
        "{field} has drifted slowly to a median of {median:statistic}",
        "; its profile had {low:statistic} to {high:statistic}",
    )

    # Fixed drift.
    NULL_RATIO = (
        "null_ratio",
        Reason.DRIFT,
        "{field} is null in {nulls} of {total} values, {ratio:.1f} times its usual rate",
        _OVER_LIMIT,
    )
    QUANTILE_SHIFT = (
        "quantile_shift",
        Reason.DRIFT,
        "{field} has a {quantile} of {now:statistic}",
        ", {shift:percent} from the {before:statistic} of the last {trailing_ms:duration}",
        ", over the limit of {limit:percent}",
    )
    MEAN_RATIO = (
        "mean_ratio",
        Reason.DRIFT,
        "{field} has a mean of {ratio:.3g} times its training mean of {training_mean:statistic}",
        _OVER_LIMIT,
    )
    PSI = "psi", Reason.DRIFT, "{field} has a PSI of {psi:.3g} against its training data", _OVER_LIMIT


@unique
class TraceKind(FindingKind):
    """Of a fault that was traced to its records. `count` is how many of them the finding rests on."""

    MOVED = (
        "traced_move",
        Reason.DRIFT,
        "{field} is out of place in {count:count value}",
        ", with a median of {median:statistic}",
        ", expected near {usual_median:statistic}",
    )
    NULL = "traced_nulls", Reason.DRIFT, "{field} is null in {count:count value}, far more than usual"
    ZERO = "traced_zeros", Reason.DRIFT, "{field} is 0 in {count:count value}, far more than usual"
    STUCK = "traced_run", Reason.DRIFT, "{field} is {value:value} in {count:count value} in a row"
    ROUNDED = "traced_steps", Reason.DRIFT, "{field} moves in steps of {step:statistic} in {count:count value}"
    NEW_CODE = (
        "traced_codes",
        Reason.DRIFT,
        "{field} has a code that history did not have in {count:count value}",
        ": {codes:values}",
        " and {more} more",
    )
    BROKEN_RULES = "traced_rules", Reason.FAIL_SHARE, "{field} breaks its rules in most of {count:count record}"
