import importlib
import sys

import pytest

from tests.support import REPOSITORY, run_python, skip_unless_newest_runtime

TOOLS = REPOSITORY / "tools"


@pytest.fixture
def table(monkeypatch):
    monkeypatch.syspath_prepend(TOOLS)
    yield importlib.import_module("_op_table")
    del sys.modules["_op_table"]


def test_an_upgrade_lists_and_records_the_differences(table, tmp_path):
    skip_unless_newest_runtime()
    # The table as it would be for an older runtime.
    rows = table.read()
    del rows["ResizeBicubic"], rows["AddV2"], rows["TakeWhileDataset"]
    rows["Add"] = rows["Add"]._replace(status="visible", name="add", reason="")
    rows["Relu"] = rows["Relu"]._replace(digest="other")
    rows["Vanished"] = rows["Abs"]._replace(op="Vanished", name="vanished")
    path = tmp_path / "ops.csv"
    table.write(rows.values(), path)

    listed = run_python(TOOLS / "upgrade_ops.py", "--table", path, "--dry-run").stdout
    assert listed.splitlines() == [
        "changed  Relu: nn.relu",
        "gone     Vanished: was math.vanished",
        "new      AddV2: proposed as math.add, in place of Add",
        "new      ResizeBicubic: proposed as image.resize_bicubic",
        "new      TakeWhileDataset: proposed as data.take_while_dataset",
    ]
    assert table.read(path) == rows

    run_python(TOOLS / "upgrade_ops.py", "--table", path)
    updated = table.read(path)
    assert "AddV2 is not reviewed" in table.problems(updated, table.public_ops())
    reviewed = {
        op: row._replace(reason=row.reason.removeprefix(table.PROPOSED).strip())
        for op, row in updated.items()
    }
    assert reviewed == table.read()


def test_a_table_that_is_out_of_date_or_wrong_is_refused(table):
    skip_unless_newest_runtime()
    rows = table.read()
    defined = {name: op for name, op in table.public_ops().items() if name in rows}
    assert table.problems(rows, defined) == []

    del rows["Abs"], defined["Cos"]
    rows["Elu"] = rows["Elu"]._replace(digest="other")
    rows["Exp"] = rows["Exp"]._replace(status="skipped")
    rows["Log"] = rows["Log"]._replace(group="maths")
    rows["Sin"] = rows["Sin"]._replace(name="tan")
    assert table.problems(rows, defined) == [
        "Abs is not classified",
        "Cos is not in the runtime",
        "Elu has changed",
        "Exp is skipped without a reason",
        "Log cannot be called maths.log",
        "math.tan is used twice",
    ]
