#!/usr/bin/env bash
# Runs the tests on one Python and one runtime, in a throwaway environment:
#   tools/test_matrix.sh [--python PYTHON] [--runtime VERSION_OR_FOLDER] [PYTEST_ARGUMENT]...
# The defaults are the oldest wheel that docs/reference/compatibility.md claims, on the newest Python it has.
# A version is also that of the tests' oracle. With a folder, the oracle stays the newest.
set -euo pipefail

python=python3.13
runtime=2.20.0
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
wanted=(-e "${repository}[dev]")
unset TENSORBIND_RUNTIME
if [[ -d $runtime ]]; then
    TENSORBIND_RUNTIME=$(cd "$runtime" && pwd)
    export TENSORBIND_RUNTIME
else
    wanted+=("tensorflow==$runtime" "tensorflow-text==${runtime%.*}.*")
fi
"$python" -m pip install --quiet --disable-pip-version-check --no-compile "${wanted[@]}"

cd "$repository"
"$python" -c "import sys, tensorbind as tb; print(sys.version, 'TensorFlow', tb.runtime_version())"
"$python" -m pytest "$@"
