"""Write docs/reference/lowered-ops.md from the table of rules that lower ops to ONNX."""

import collections

from _generated import REPOSITORY, write_or_check

from tensorbind.lowering.onnx._table import dtypes_of, lowered_ops

PAGE = """\
# Lowered ops

<!-- Written by tools/generate_lowering_docs.py. -->

{count} op types have a rule that lowers them to standard ONNX, opset 20. Any other op stays on
TensorFlow. So does an op in a form that its rule cannot handle, such as one whose axis is not a
constant. The report of [`optimize`](../advanced/optimize.md) names each op that kept a part back, and why.

`tests/lowering/onnx/test_rules.py` runs every rule on ONNX Runtime's CPU provider and compares it
with TensorFlow's kernel. `pytest -m long tests/lowering/onnx/test_openvino.py` runs the same cases
on OpenVINO. No rule is tested on a GPU.

## Ops and their dtypes

The dtype is that of the op's first input. Strings, `bfloat16`, complex numbers and quantized
integers are never lowered. An `Assert` is lowered even if it would print strings.

| Dtypes | Ops |
|---|---|
{rows}

## Errors

These are an `InvalidArgumentError`, as on TensorFlow's CPU kernels: an index that is negative or
too large, a failed `Assert`, `CheckNumerics` or `EnsureShape`, an integer division by zero, and
sizes that do not fit. The message of an `Assert` has its constant text, but not the values of
tensors. If several checks fail in one call, the message is that of the last.

A file that `tensorbind convert` writes has none of these checks, so what it gives for such input is
up to the engine that runs it.

## Where answers differ

Floats differ by rounding everywhere. Beyond that, these differences are known:

| Engine | Case | Difference |
|---|---|---|
| Both | `float16` | Steps are computed in `float32`, and are not always rounded in between. |
| Both | `Erfc` or `Sigmoid` with a result near zero | The error is about 1e-7, however small the result. |
| Both | A NaN in `ArgMax`, `ArgMin`, `TopKV2`, or a maximum or minimum by scatter or segment | It may be ranked differently. |
| Both | The sign of a zero | It may be lost. |
| Both | A `Cast` of a NaN, or of a float that is out of range, to an integer | It is undefined, as in TensorFlow. |
| Both | `TensorScatterUpdate` with a repeated index | Any one of the updates may win. |
| ONNX Runtime | An integer `Sum` or `Prod` | It is inexact above 2^53, and stops at the dtype's limits. |
| OpenVINO | A NaN in `Relu`, `Relu6`, `Exp`, `Maximum`, `Minimum` or `ClipByValue` | It may become a number. |
| OpenVINO | An infinite divisor in a remainder | The result is NaN. |
| OpenVINO | `Max` or `Min` of no elements | The result is finite. |
| OpenVINO | Equal values in `TopKV2` | They may come in another sequence. |
| OpenVINO | An `int64` result that needs more than 32 bits | It is wrong. |

`optimize` does not choose OpenVINO for a model that has any of the following, because samples may
not show what it gets wrong: `float64`, `uint32` or `uint64`; an `int64` constant that needs more
than 32 bits; arithmetic in 8-bit or 16-bit integers; a division of integers other than sizes;
`Unique`; or non-maximum suppression.
"""  # noqa: E501
_ANY = "Any that the rule can handle"
_ORDER = ("bool", "float16", "float32", "float64", "int8", "int16", "int32", "int64")


def described(op: str) -> str:
    names = dtypes_of(op)
    if names is None:
        return _ANY
    unsigned = sorted(set(names) - set(_ORDER), key=lambda name: (len(name), name))
    return ", ".join([*(name for name in _ORDER if name in names), *unsigned])


def main() -> None:
    groups = collections.defaultdict(list)
    for op in sorted(lowered_ops(), key=str.lower):
        groups[described(op)].append(f"`{op}`")
    rows = (f"| {dtypes} | {', '.join(ops)} |" for dtypes, ops in sorted(groups.items()))
    page = PAGE.format(count=len(lowered_ops()), rows="\n".join(rows))
    write_or_check({REPOSITORY / "docs/reference/lowered-ops.md": page.encode()})


if __name__ == "__main__":
    main()
