"""A miss is reported as a miss."""

from benchmarks.loop.report import Target, ratios


def test_a_target_goes_by_the_median_and_not_by_the_best_round() -> None:
    assert Target("Cost", [1.2, 1.6, 1.7], "≤", 1.5, "×").row == [
        "Cost",
        "1.60× (1.20 to 1.70)",
        "≤ 1.5×",
        "**missed**",
    ]
    assert Target("Cost", [1.2, 1.4, 1.7], "≤", 1.5, "×").met
    assert not Target("Speed", [1.0, 1.9, 3.0], "≥", 2, "×").met
    assert Target("Speed", [1.0, 2.1, 3.0], "≥", 2, "×").met


def test_a_ratio_compares_runs_of_the_same_round() -> None:
    assert ratios([4, 30], [2, 10, 1]) == [2, 3]
