import pytest

from providers.wire import Server


@pytest.fixture
def server():
    with Server() as running:
        yield running
