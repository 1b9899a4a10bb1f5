"""What shows that a new code has taken an old one's place."""

from types import SimpleNamespace

import numpy as np
import pytest

from gatekeeper.judge.tracing.codes import NewCode

NAMES = [None, "cash", "card", "voucher"]


@pytest.mark.parametrize(("before", "is_a_fault"), [(4, False), (200, True)])
def test_a_code_has_vanished_only_if_many_records_had_it(before, is_a_fault):
    codes = np.array([1, 2] * (before // 2) + [3, 2] * 250)
    groups = SimpleNamespace(by_row=codes, count=4, value=NAMES.__getitem__, digest=NAMES.__getitem__)

    found = NewCode.of(groups, np.arange(len(codes)), np.flatnonzero(codes == 3))

    assert found.is_surely_a_fault is is_a_fault
