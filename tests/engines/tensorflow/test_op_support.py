import pytest

from tensorbind import errors
from tensorbind.core.runtime._registry import kernel_defs, op_def, runtime_version
from tensorbind.engines.tensorflow import _op_support
from tensorbind.engines.tensorflow._op_support import check_attributes, explain, unusable_ops
from tensorbind.formats.graphdef._index import GraphIndex
from tensorbind.formats.graphdef._op_packages import installed_op_packages, package_for
from tensorbind.formats.saved_model._read import read_saved_model
from tests.models.op_fixtures import model_of
from tests.support import MODEL_SCRIPTS, made_by_official, run_python


def index_of(*ops, **options):
    return GraphIndex(graph_of(*ops, **options))


def graph_of(*ops, **options):
    signatures = {f"s{index}": op for index, op in enumerate(ops)}
    return model_of(**signatures, **options).meta_graphs[0].graph_def


@pytest.mark.parametrize("in_functions", [False, True])
def test_each_cause_has_its_remedy(in_functions):
    words = {
        "ZeroOut": "--op-library",
        "IO>DecodeWebP": "`pip install tensorflow-io`",
        "TFText>FromTheFuture": "pip install -U tensorflow-text",
        "GatherTree": "tf.contrib",
        "BoostedTreesBucketize": "no kernel",
        "TPUPartitionedCall": "needs a TPU",
    }
    problems = unusable_ops(index_of("Neg", "AccumulateNV2", *words, in_functions=in_functions))
    assert problems.keys() == words.keys()
    assert all(words[op] in problems[op] for op in words), problems


def test_the_ops_that_go_unchecked_do_have_kernels():
    assert [op for op in _op_support._EVERYDAY if not kernel_defs(op)] == []


def test_an_op_that_only_xla_implements_is_fine_where_xla_runs_it():
    made = made_by_official(MODEL_SCRIPTS / "make_checkpoints_and_ops.py")
    graph = read_saved_model(made / "xla_only").meta_graphs[0].graph_def
    assert "SegmentSumV2" in GraphIndex(graph).all_ops()
    assert unusable_ops(GraphIndex(graph)) == {}


def test_every_op_of_tensorflow_text_is_traced_to_its_library():
    (text,) = [each for each in installed_op_packages() if each.name == "tensorflow-text"]
    program = """
        import sys
        from tensorbind.core._libraries import load_library
        from tensorbind.formats.graphdef._op_packages import installed_libraries
        for path in sys.argv[1:]:
            ops = sorted(load_library(path).op_names)
            found = {str(key): value for key, value in installed_libraries(ops).items()}
            assert found == {path: ops}, (path, ops, found)
            print(*ops)
    """
    ops = run_python(program, *text.libraries).stdout.split()
    assert {package_for(op) for op in ops} == {"tensorflow-text"}


def test_an_explanation_groups_ops_by_remedy():
    message = explain(unusable_ops(index_of("SimpleMLA", "SimpleMLB", "ZeroOut")))
    assert "'SimpleMLA', 'SimpleMLB': " in message
    assert message.count("pip install tensorflow-decision-forests") == 1
    assert "'ZeroOut': " in message


def test_an_explanation_stays_short_and_plain():
    ops = [f"{start}{i}" for start in ("A\x1b" * 99, "IO>", "Addons>", "Scann>") for i in range(99)]
    message = explain(unusable_ops(index_of(*ops)))
    assert len(message) < 600
    assert "396 ops" in message
    assert "\x1b" not in message


def newer(value, version="3.1.0", **options):
    meta = model_of(s="Neg", version=version, **options).meta_graphs[0]
    declared = meta.meta_info_def.stripped_op_list.op.add()
    declared.CopyFrom(op_def("Neg"))
    declared.attr.add(name="saturate", type="bool").default_value.b = False
    graph = meta.graph_def
    node = graph.library.function[0].node_def[0] if options else graph.node[1]
    node.attr["saturate"].b = value
    node.attr["_note"].b = True
    return meta, node


@pytest.mark.parametrize("options", [{}, {"in_functions": True}])
def test_a_newer_attribute_is_dropped_at_its_default_and_refused_otherwise(options):
    meta, node = newer(False, **options)
    check_attributes(meta)
    assert set(node.attr) == {"T", "_note"}
    with pytest.raises(errors.MissingOpError) as caught:
        check_attributes(newer(True, **options)[0])
    assert all(
        word in str(caught.value) for word in ("Neg", "saturate", "3.1.0", runtime_version())
    )


@pytest.mark.parametrize("version", ["1.15.0", "2.9.1", "unknown", ""])
def test_an_older_model_is_left_alone(version):
    meta, node = newer(True, version)
    check_attributes(meta)
    assert "saturate" in node.attr


def test_a_graph_version_from_the_future_is_refused():
    meta, _ = newer(False)
    meta.graph_def.versions.min_consumer = 12
    check_attributes(meta)
    meta.graph_def.versions.min_consumer = 999_999
    with pytest.raises(errors.MissingOpError, match=r"3\.1\.0.*999999"):
        check_attributes(meta)
