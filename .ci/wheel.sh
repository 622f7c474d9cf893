#!/usr/bin/env bash
# Installs Coquina as a user does: the wheel, built from the sdist, with no extra and no key,
# outside the checkout. Then runs the main job there.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

fail() {
    echo "The installed wheel $1" >&2
    exit 1
}

"${PYTHON:-python3}" -m venv builder
builder/bin/pip install --quiet 'build>=1.2,<2'
builder/bin/python -m build --outdir dist "$checkout" >build.log 2>&1 || { cat build.log; exit 1; }
builder/bin/python -m venv --without-pip user
builder/bin/pip --python user/bin/python install --quiet --no-compile dist/*.whl

unset PYTHONPATH "${!COQUINA_@}" "${!OPENAI_@}" "${!AZURE_@}" "${!ANTHROPIC_@}" "${!GOOGLE_@}" \
    "${!GEMINI_@}"
export COQUINA_HOME=$scratch/home

for file in {coquina,coquina_prompts,coquina_privacy}/py.typed coquina/web/static/index.html; do
    compgen -G "user/lib/*/site-packages/$file" >/dev/null || fail "lacks $file"
done

cp "$checkout"/samples/{tickets.csv,labels.yaml} .
user/bin/coquina classify tickets.csv --labels labels.yaml
user/bin/coquina classify tickets.csv --labels labels.yaml -o tickets.xlsx
user/bin/coquina eval tickets.xlsx --column text --label-column expected --labels labels.yaml \
    --min-accuracy 0.7 --json
user/bin/coquina mask tickets.csv >masked
grep -qF '[PERSON_1]' masked || fail "masks no name"

status=0
user/bin/coquina classify tickets.csv --labels labels.yaml -o out.parquet 2>message || status=$?
if [ "$status" != 2 ] || ! grep -qF "pip install 'coquina[parquet]'" message; then
    cat message >&2
    fail "does not name a missing extra"
fi
echo "The installed wheel works."
