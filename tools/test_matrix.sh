#!/usr/bin/env bash
# Runs the tests on one Python and one runtime, in a throwaway environment:
#   tools/test_matrix.sh [--python PYTHON] [--runtime VERSION_OR_FOLDER] [PYTEST_ARGUMENT]...
# The defaults are the newest Python and the oldest runtime that docs/deployment.md claims.
# Official TensorFlow, the tests' oracle, stays at the version that pyproject.toml pins.
set -euo pipefail

python=python3.13
runtime=2.22.0
while [[ $# -gt 0 ]]; do
    case $1 in
        --python) python=${2:?expected an interpreter after --python}; shift 2 ;;
        --runtime) runtime=${2:?expected a version or a folder after --runtime}; shift 2 ;;
        *) break ;;
    esac
done

repository=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
"$python" -m venv "$scratch/env"
python=$scratch/env/bin/python
install=("$python" -m pip install --quiet --disable-pip-version-check --no-compile)
"${install[@]}" -e "${repository}[dev]"

unset TENSORBIND_RUNTIME
installed=$("$python" -c "from importlib.metadata import version; print(version('tensorflow'))")
if [[ -d $runtime ]]; then
    TENSORBIND_RUNTIME=$(cd "$runtime" && pwd)
    export TENSORBIND_RUNTIME
elif [[ $runtime != "$installed" ]]; then
    "${install[@]}" --no-deps --target "$scratch/runtime" "tensorflow==$runtime"
    export TENSORBIND_RUNTIME=$scratch/runtime/tensorflow
fi

cd "$repository"
"$python" -c "import sys, tensorbind as tb; print(sys.version, 'TensorFlow', tb.runtime_version())"
"$python" -m pytest "$@"
