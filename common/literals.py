"""Reading Python literals from files without executing them."""

import ast
import math
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

_NAMES = {"nan": math.nan, "inf": math.inf}


def parse_literal(text: str | bytes, calls: Mapping[str, Callable[..., Any]] = MappingProxyType({})) -> Any:
    """Like `ast.literal_eval`, but with `nan`, `inf`, NumPy's `np.float32(1.0)` and the given `calls`.

    Raises ValueError for anything else.
    """

    def value(node: ast.expr | None) -> Any:
        match node:
            case ast.Constant(value=constant):
                return constant
            case ast.Dict(keys=keys, values=values):
                return dict(zip(map(value, keys), map(value, values), strict=True))
            case ast.List(elts=items):
                return list(map(value, items))
            case ast.Tuple(elts=items):
                return tuple(map(value, items))
            case ast.Set(elts=items):
                return set(map(value, items))
            case ast.Name(id=name) if name in _NAMES:
                return _NAMES[name]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return -value(operand)
            case ast.Call(func=ast.Attribute(value=ast.Name(id="np")), args=[scalar], keywords=[]):
                return value(scalar)
            case ast.Call(func=ast.Name(id=name), args=args, keywords=keywords) if name in calls:
                return calls[name](*map(value, args), **{str(each.arg): value(each.value) for each in keywords})
            case None:
                raise ValueError("a literal cannot unpack with **")
        return ast.literal_eval(node)

    try:
        return value(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ValueError(str(error)) from None
