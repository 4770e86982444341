from functools import partial

import pytest

from tests.hubs import create_asgi_hub, create_local_hub


@pytest.fixture(scope="module", params=["websockets", "asgi"])
def create_push_hub(request):
    """A function that creates a push hub. A test that uses it runs once for each transport."""
    return create_asgi_hub if request.param == "asgi" else partial(create_local_hub, "push")
