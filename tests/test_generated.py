import pytest

from tests.support import REPOSITORY, run_official, run_python, skip_unless_newest_runtime

TOOLS = REPOSITORY / "tools"


@pytest.mark.parametrize("tool", sorted(TOOLS.glob("generate_*.py")), ids=lambda path: path.stem)
def test_generated_files_are_current(tool):
    skip_unless_newest_runtime()
    run_official(tool, "--check")


def test_the_check_reports_a_stale_file_and_leaves_it_alone(tmp_path):
    generator = """
        import pathlib, sys
        from _generated import write_or_check
        write_or_check({pathlib.Path(sys.argv[1]): b"new"})
    """
    env = {"PYTHONPATH": str(TOOLS)}
    file = tmp_path / "output.txt"
    file.write_bytes(b"old")

    done = run_python(generator, file, "--check", env=env, check=False)
    assert done.returncode != 0
    assert "output.txt" in done.stderr
    assert file.read_bytes() == b"old"

    run_python(generator, file, env=env)
    assert file.read_bytes() == b"new"
    run_python(generator, file, "--check", env=env)
