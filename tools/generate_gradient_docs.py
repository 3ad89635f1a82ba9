"""Write docs/reference/gradient-coverage.md from the table of gradient rules."""

import textwrap
from collections.abc import Iterable

from _generated import REPOSITORY, write_or_check

from tensorbind.autodiff._rule_table import built_in

PAGE = """\
# Gradient coverage

<!-- Written by tools/generate_gradient_docs.py. -->

{rule_count} op types have a gradient rule, and {constant_count} are marked as not differentiable.
A gradient that reaches any other op raises an error that names it. Add a rule, or replace one,
with `tensorbind.register_gradient`.

`tests/autodiff/test_rules.py` runs every rule on the CPU and compares it with finite differences,
or with stated values where the gradient is a convention. No rule is tested on a GPU.

## Conventions and limits

| Case | Gradient |
|---|---|
| Complex numbers | The arriving gradient times the conjugate of the derivative, as in TensorFlow. |
| A tie in `Max`, `Min` or a segment | Shared equally. |
| A tie in `Maximum` or `Minimum` | Goes to the first input. |
| Zeros in `Prod`, `Cumprod` or a segment product | Exact at first order only. |
| `Cholesky` | Shared between the two triangles of the input. |
| The determinant of a singular matrix | An error. |
| The factors from `Qr` or `Svd` with `full_matrices` | An error unless the matrix is square. |
| Complex singular vectors | An error. |
| The first input of `Zeta` or `Polygamma`, the first two of `Betainc` | An error. |

## Ops with a rule

{rules}

## Ops that are not differentiable

The outputs of these count as constants. So does every output that is an integer, bool or string.

{constants}
"""


def listed(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(f"`{name}`" for name in sorted(names, key=str.lower)), 100)


def main() -> None:
    rules = {name for name, entry in built_in().items() if entry.rule}
    constants = built_in().keys() - rules
    page = PAGE.format(
        rule_count=len(rules),
        constant_count=len(constants),
        rules=listed(rules),
        constants=listed(constants),
    )
    write_or_check({REPOSITORY / "docs/reference/gradient-coverage.md": page.encode()})


if __name__ == "__main__":
    main()
