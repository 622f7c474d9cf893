import socket

import pytest

from models.wire import Server


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def closed_url():
    """A loopback port that was ours a moment ago, and that nothing listens on."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"http://127.0.0.1:{listener.getsockname()[1]}"
