"""Where the embedded model comes from, and what it says when it cannot be had."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from coquina.models.embedded import LocalModel, LocalModelUnavailable
from coquina.models.embedded.files import default_files

LEARN = "from coquina.models.embedded import LocalModel; LocalModel().learn({'billing': ''})"


class BrokenHub(HTTPServer):
    """Answers 503 on loopback, and records who asked."""

    def __init__(self) -> None:
        agents = self.user_agents = list[str]()

        class Handler(BaseHTTPRequestHandler):
            def do_HEAD(self) -> None:
                agents.append(self.headers["User-Agent"])
                self.send_error(503)

            do_GET = do_HEAD

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"


@pytest.fixture
def hub() -> Iterator[BrokenHub]:
    with BrokenHub() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def python(script: str, **environment: str) -> subprocess.CompletedProcess[str]:
    environment = {**os.environ, "no_proxy": "127.0.0.1", **environment}
    return subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )


def test_heavy_libraries_wait_for_first_use() -> None:
    done = python(
        "import sys; from coquina.models.embedded import LocalModel; LocalModel()\n"
        "print({'numpy', 'onnxruntime', 'tokenizers', 'huggingface_hub'} & set(sys.modules))"
    )

    assert done.stdout.strip() == "set()"


def test_a_downloaded_model_makes_no_request(hub: BrokenHub) -> None:
    default_files()

    done = python(LEARN, HF_ENDPOINT=hub.url)

    assert (done.returncode, done.stderr, hub.user_agents) == (0, "", [])


def test_a_failed_download_is_tried_once_and_names_the_fix(hub: BrokenHub, tmp_path: Path) -> None:
    done = python(LEARN, HF_ENDPOINT=hub.url, HF_HOME=str(tmp_path), HF_HUB_CACHE=str(tmp_path))

    message = done.stderr.strip().splitlines()[-1]
    assert "LocalModelUnavailable" in message
    assert "503" in message
    assert "local:FOLDER" in message
    [user_agent] = hub.user_agents
    assert "agent/" not in user_agent


@pytest.mark.slow
def test_the_large_download_is_announced_and_its_failure_names_the_fix(
    hub: BrokenHub, tmp_path: Path
) -> None:
    script = LEARN.replace("billing", "Rechnung")
    homes = dict.fromkeys(["HF_HOME", "HF_HUB_CACHE", "HF_ASSETS_CACHE"], str(tmp_path))

    first, *_, last = python(script, HF_ENDPOINT=hub.url, **homes).stderr.strip().splitlines()

    assert "Downloading the multilingual embedded model (480 MB)" in first
    assert all(part in last for part in ("LocalModelUnavailable", "503", "FOLDER/multilingual"))
    assert len(hub.user_agents) == 1


def test_a_folder_gives_the_same_answers_as_the_download(tmp_path: Path) -> None:
    for file in default_files():
        shutil.copy(file, tmp_path)
    labels, texts = {"billing": "", "delivery": ""}, ["My parcel is late"]

    from_folder = LocalModel(tmp_path).learn(labels).label(texts)

    assert from_folder == LocalModel().learn(labels).label(texts)


def test_a_missing_folder_is_refused_at_once(tmp_path: Path) -> None:
    with pytest.raises(ValueError, match=r"no model folder.*tokenizer\.json"):
        LocalModel(tmp_path / "nowhere")


@pytest.mark.parametrize(
    ("present", "lacking"), [("model.onnx", "tokenizer.json"), ("tokenizer.json", "ONNX model")]
)
def test_an_incomplete_folder_says_what_it_lacks(
    tmp_path: Path, present: str, lacking: str
) -> None:
    (tmp_path / present).touch()

    with pytest.raises(ValueError, match=f"has no {lacking}"):
        LocalModel(tmp_path)


def test_a_damaged_model_names_the_fix(tmp_path: Path) -> None:
    (tmp_path / "tokenizer.json").write_text("{}")
    (tmp_path / "model.onnx").write_text("not a model")

    with pytest.raises(LocalModelUnavailable, match=r"could not be loaded.*local:FOLDER"):
        LocalModel(tmp_path).learn({"billing": ""})
