import pytest

from tests.faces import get_clip_frame


@pytest.fixture(scope="session")
def head():
    """A 320×380 crop of the bundled clip's neutral head."""
    return get_clip_frame("neutral")[20:400, 160:480]
