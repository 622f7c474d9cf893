# Starts a throw-away Ollama server with a small model on loopback, and exports TEST_OLLAMA_URL.

# Both take the same folder, which the caller removes.
install_ollama() {
    local ollama_home=$1
    mkdir -p "$ollama_home"
    if ! command -v ollama >/dev/null; then
        micromamba create -q -y -p "$ollama_home/env" -c conda-forge 'ollama=0.24.0=cpu*'
    fi
    .venv/bin/python - "$ollama_home/weights" <<'PYTHON'
import sys
from huggingface_hub import snapshot_download

files = ["*.safetensors", "*config.json", "tokenizer.json", "special_tokens_map.json"]
snapshot_download("HuggingFaceTB/SmolLM2-360M-Instruct", allow_patterns=files, local_dir=sys.argv[1])
PYTHON
}

start_ollama() {
    local ollama_home=$1 ollama port
    ollama=$(command -v ollama || echo "$ollama_home/env/bin/ollama")
    port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    local settings=(HOME="$ollama_home" OLLAMA_HOST="127.0.0.1:$port" OLLAMA_NO_CLOUD=1)
    env "${settings[@]}" "$ollama" serve >"$ollama_home/log" 2>&1 &
    ollama_pid=$!
    for _ in $(seq 60); do
        env "${settings[@]}" "$ollama" list >/dev/null 2>&1 && break
        sleep 0.5
    done
    cp .ci/Modelfile "$ollama_home"
    env "${settings[@]}" "$ollama" create smol -f "$ollama_home/Modelfile" >>"$ollama_home/log" 2>&1 ||
        { tail "$ollama_home/log"; return 1; }
    export TEST_OLLAMA_URL="http://127.0.0.1:$port"
}

stop_ollama() {
    if [ -n "${ollama_pid:-}" ]; then kill "$ollama_pid" && wait "$ollama_pid" || true; fi
}
