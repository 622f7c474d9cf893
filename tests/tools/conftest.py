import pytest

from models.wire import Server


@pytest.fixture
def server():
    with Server() as running:
        yield running
