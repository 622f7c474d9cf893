import pytest

from models.wire import Server


@pytest.fixture
def second_server():
    with Server() as running:
        yield running
