import copy
import pickle

import pytest
from google.protobuf import text_format
from google.protobuf.message import Message

import tensorbind.proto as proto
from tests.support import REPOSITORY, run_official, run_python

# Our classes are used before tensorflow is imported, and again afterwards.
BOTH_WAYS = """
    import pathlib, pickle, sys
    from google.protobuf import text_format
    import tensorbind.proto as proto

    texts = {
        "ConfigProto": '''intra_op_parallelism_threads: 3 device_count { key: "GPU" value: 0 }
            graph_options { rewrite_options { constant_folding: OFF } }''',
        "RunOptions": "trace_level: FULL_TRACE timeout_in_ms: 200 inter_op_thread_pool: -1",
        "GraphDef": '''node { name: "x" op: "Const" attr { key: "value" value { tensor {
            dtype: DT_HALF half_val: 15360 tensor_shape { dim { size: 1 } } } } } }''',
    }
    ours = {name: text_format.Parse(text, getattr(proto, name)()) for name, text in texts.items()}
    assert "tensorflow" not in sys.modules

    import tensorflow as tf
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    for name, text in texts.items():
        official = text_format.Parse(text, getattr(tf.compat.v1, name)())
        assert type(official).FromString(ours[name].SerializeToString()) == official, name
        assert getattr(proto, name).FromString(official.SerializeToString()) == ours[name], name
        assert pickle.loads(pickle.dumps(ours[name])) == ours[name], name

    # Text would leave out any field that our descriptors lack.
    data = pathlib.Path(sys.argv[1]).read_bytes()
    as_text = text_format.MessageToString(proto.SavedModel.FromString(data))
    assert text_format.Parse(as_text, SavedModel()) == SavedModel.FromString(data)
    print("compatible")
"""

AFTER_TENSORFLOW = """
    import pickle
    import tensorflow as tf
    import tensorbind.proto as proto

    example = proto.Example()
    example.features.feature["age"].int64_list.value.append(41)
    spec = {"age": tf.io.FixedLenFeature([], tf.int64)}
    print(int(tf.io.parse_single_example(example.SerializeToString(), spec)["age"]))

    official = tf.train.Example.FromString(example.SerializeToString())
    assert proto.Example.FromString(official.SerializeToString()) == example
    assert type(pickle.loads(pickle.dumps(official))) is tf.train.Example
    assert type(pickle.loads(pickle.dumps(example))) is proto.Example is not tf.train.Example
"""


def test_wire_compatible_both_ways_when_imported_before_tensorflow():
    model = REPOSITORY / "examples" / "digits" / "model" / "saved_model.pb"
    assert run_official(BOTH_WAYS, model).strip() == "compatible"


def test_works_when_imported_after_tensorflow():
    assert run_official(AFTER_TENSORFLOW).strip() == "41"


def test_every_nested_message_and_enum_is_an_attribute():
    exported = [getattr(proto, name) for name in proto.__all__]
    pending = [each for each in exported if isinstance(each, type) and issubclass(each, Message)]
    assert proto.ConfigProto in pending
    while pending:
        cls = pending.pop()
        for enum in cls.DESCRIPTOR.enum_types:
            for value in enum.values:
                assert getattr(cls, enum.name).Value(value.name) == value.number
                assert getattr(cls, value.name) == value.number
        for nested in cls.DESCRIPTOR.nested_types:
            assert getattr(cls, nested.name).DESCRIPTOR is nested
            pending.append(getattr(cls, nested.name))


def test_nested_messages_and_enums_build_their_parents():
    shape = proto.TensorShapeProto(dim=[proto.TensorShapeProto.Dim(size=2)])
    tensor = proto.TensorProto(dtype=proto.DT_FLOAT, tensor_shape=shape)
    assert proto.DataType.Name(tensor.dtype) == "DT_FLOAT"
    assert tensor.tensor_shape.dim[0].size == 2
    options = proto.RunOptions(trace_level=proto.RunOptions.FULL_TRACE)
    assert text_format.MessageToString(options) == "trace_level: FULL_TRACE\n"


@pytest.mark.parametrize(
    "message",
    [
        proto.ConfigProto(device_count={"GPU": 0}, intra_op_parallelism_threads=2),
        proto.TensorShapeProto.Dim(size=7),
        proto.GraphDef(node=[{"name": "x", "op": "NoOp"}]).node[0],
        proto.Example(),
    ],
    ids=["top-level", "nested", "field", "empty"],
)
def test_messages_can_be_pickled_and_copied(message):
    for clone in (pickle.loads(pickle.dumps(message)), copy.deepcopy(message)):
        assert type(clone) is type(message)
        assert clone == message


def test_a_pickle_opens_in_a_fresh_process():
    data = pickle.dumps(proto.ConfigProto(intra_op_parallelism_threads=5)).hex()
    program = """
        import pickle, sys
        print(pickle.loads(bytes.fromhex(sys.argv[1])).intra_op_parallelism_threads)
    """
    assert run_python(program, data).stdout.strip() == "5"
