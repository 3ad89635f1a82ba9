import re

import pytest

from tests.support import REPOSITORY, run_python


@pytest.mark.parametrize("page", ["tensors.md", "graphs.md"])
def test_the_examples_run_as_written(page):
    blocks = re.findall(r"```python\n(.*?)```", (REPOSITORY / "docs" / page).read_text(), re.S)
    assert blocks
    run_python("\n".join(blocks))
