import gc
import os
import sys
import tempfile
import uuid
from functools import wraps

import pytest
from opentelemetry import metrics, trace
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import fake_clock  # First, so that whatever is imported later takes its time from it.
from coquina.models.embedded import LocalModel, LocalModelUnavailable
from models.wire import Server
from simulator import Provider

# Without cached bytecode, each process that a test starts would compile for seconds.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# The cores are busy with other tests, and the library's idle threads would spin on them.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would search all the libraries' objects.


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path_factory):
    """Keep the developer's keys, models and state out of every test."""
    prefixes = ("OPENAI_", "COQUINA_", "AZURE_", "ANTHROPIC_", "GOOGLE_", "GEMINI_", "OLLAMA_")
    for name in list(os.environ):
        if name.startswith(prefixes):
            monkeypatch.delenv(name)
    home = tempfile.mkdtemp(prefix="home", dir=tmp_path_factory.getbasetemp())
    monkeypatch.setenv("COQUINA_HOME", home)


@pytest.fixture(autouse=True)
def no_large_download(request, monkeypatch):
    """Only a `slow` test may need the multilingual encoder, even where it is at hand."""
    load, asked = LocalModel.encoder, []

    @wraps(load)
    def english_only(self, *, multilingual=False):
        if multilingual and self.folder is None:
            asked.append(True)
            raise LocalModelUnavailable("Not in a quick test.")
        return load(self, multilingual=multilingual)

    if not request.node.get_closest_marker("slow"):
        monkeypatch.setattr(LocalModel, "encoder", english_only)
    yield
    assert not asked, "This test needs the multilingual encoder. Mark it `slow`."


@pytest.fixture
def clock():
    """Waits take no real time. `clock.now()` tells the time, and `clock.skip(seconds)` moves it."""
    with fake_clock.clock.skipping_waits() as skipping:
        yield skipping


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """An empty database of each kind. TEST_POSTGRES_URL names a server that may be written to."""
    if request.param == "sqlite":
        yield f"sqlite:///{tmp_path / 'test.db'}"
        return
    if not (server := os.environ.get("TEST_POSTGRES_URL")):
        pytest.skip("TEST_POSTGRES_URL is not set")
    import psycopg

    name = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield f"{server.rpartition('/')[0]}/{name}"
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def _telemetry():
    """A process can set its providers only once."""
    exporter, reader = InMemorySpanExporter(), InMemoryMetricReader()
    if not isinstance(trace.get_tracer_provider(), TracerProvider):
        trace.set_tracer_provider(TracerProvider())
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(exporter))
    metrics.set_meter_provider(MeterProvider([reader]))
    yield exporter, reader
    exporter.shutdown()


@pytest.fixture
def spans(_telemetry):
    _telemetry[0].clear()
    return _telemetry[0].get_finished_spans


@pytest.fixture
def measurements(_telemetry):
    return _telemetry[1].get_metrics_data
