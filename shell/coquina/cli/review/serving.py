"""Serves a session on loopback until the person stops it."""

import os
import secrets
import signal
import socket
import threading
import webbrowser

import uvicorn

from coquina.cli.review.gate import Gate
from coquina.cli.review.session import Session
from coquina.cli.review.web import review_app
from coquina.cli.terminal import say
from coquina.errors import ConfigurationError


def listen(port: int) -> socket.socket:
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except OSError as error:
        raise ConfigurationError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Choose another --port."
        ) from None
    # Else each answer's body waits some 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def serve(session: Session, listener: socket.socket, *, browser: bool) -> None:
    token, port = secrets.token_urlsafe(32), listener.getsockname()[1]
    config = uvicorn.Config(
        Gate(review_app(session, token), token, port),
        # An access log would hold the token.
        access_log=False,
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    server = uvicorn.Server(config)
    # These stay in place afterwards, so that a second Ctrl-C cannot cut the last write short.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: setattr(server, "should_exit", True))
    link = f"http://127.0.0.1:{port}/?token={token}"
    say("Review at this link. Each decision is saved at once; Ctrl-C stops.")
    print(link, flush=True)
    if browser:
        threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
    server.run([listener])
