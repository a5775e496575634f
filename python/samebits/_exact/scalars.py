"""Takes libm out of the Python arithmetic in torch's optimizers, schedules and initializers.

`math.cos` can be replaced by name, but `beta ** step` cannot. So the functions of those modules are compiled again from
their source, with a call in place of each power.
"""

from __future__ import annotations

import ast
import inspect
import math
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from .. import _native
from .._patches import Patches

_POWER = "_samebits_power"


def exp(x: float) -> float:
    return float(_native.library().sb_library_exp(x))


def log(x: float, base: float | None = None) -> float:
    math.log(x)  # for its error
    return float(_native.library().sb_library_log(x)) / (1 if base is None else log(base))


def cos(x: float) -> float:
    turns = abs(math.remainder(x / math.pi, 2))  # a remainder is exact
    return float(_native.library().sb_library_cos_pi(turns))


def erf(x: float) -> float:
    """By a series whose terms all have one sign."""
    if not abs(x) < 6:
        return x if math.isnan(x) else math.copysign(1, x)
    total = term = float(x)
    for n in range(3, 300, 2):
        term *= 2 * x * x / n
        total += term
    return total * exp(-x * x) * 2 / math.sqrt(math.pi)


def power(base: Any, exponent: Any) -> Any:
    plain = base**exponent
    if not isinstance(plain, float) or not (plain and math.isfinite(plain) and abs(exponent) < 2**53):
        return plain
    if exponent == 0.5:
        return math.sqrt(base)
    whole, fraction = divmod(abs(exponent), 1)
    result = _native.library().sb_library_power(base, int(whole)) * (exp(fraction * log(base)) if fraction else 1)
    return 1 / result if exponent < 0 else result


_REPLACEMENTS = {"exp": exp, "log": log, "cos": cos, "erf": erf, "pow": lambda x, y: power(float(x), y)}
_MATH = SimpleNamespace(**{**vars(math), **_REPLACEMENTS})


class _CallPowers(ast.NodeTransformer):
    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        if not isinstance(node.op, ast.Pow):
            return node
        return ast.copy_location(ast.Call(ast.Name(_POWER, ast.Load()), [node.left, node.right], []), node)


def _codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes_in(constant)


def _functions_in(owner: Any, module: ModuleType) -> Iterator[FunctionType]:
    for value in list(vars(owner).values()):
        if isinstance(value, type) and value.__module__ == module.__name__:
            yield from _functions_in(value, module)
        elif isinstance(value, (FunctionType, staticmethod, classmethod)):
            function = inspect.unwrap(value if isinstance(value, FunctionType) else value.__func__)
            if getattr(function, "__globals__", None) is vars(module):
                yield function


def _replace_in(module: ModuleType, patches: Patches) -> None:
    if vars(module).get("math") is math:
        patches.replace(module, "math", _MATH)
    tree = ast.fix_missing_locations(_CallPowers().visit(ast.parse(inspect.getsource(module))))
    codes = {
        (code.co_name, code.co_firstlineno): code
        for code in _codes_in(compile(tree, str(module.__file__), "exec", dont_inherit=True))
        if any(_POWER in inner.co_names for inner in _codes_in(code))
    }
    if codes:
        vars(module)[_POWER] = power  # it stays, for a function that is running when the patches are undone
    for function in _functions_in(module, module):
        if code := codes.get((function.__code__.co_name, function.__code__.co_firstlineno)):
            patches.replace_code(function, code)


def replace_libm(patches: Patches) -> None:
    for name, module in list(sys.modules.items()):
        if (name.startswith("torch.optim.") and not name.startswith("torch.optim._multi")) or name == "torch.nn.init":
            _replace_in(module, patches)
