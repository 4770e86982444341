"""The failure reports of the helpers in tests/hubs.py."""

import pytest

from tests.hubs import wait_until


def test_wait_until_timeout_reports_condition_and_last_values():
    def get_state():
        return "loading"

    expected_state = "done"
    with pytest.raises(AssertionError) as raised:
        wait_until(lambda: get_state() == expected_state, timeout=0)
    for text in ("lambda: get_state() == expected_state", "get_state(): 'loading'", "expected_state: 'done'"):
        assert text in str(raised.value)
