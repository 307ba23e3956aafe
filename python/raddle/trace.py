"""Runs a spec on traced parameters, and checks what it built."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from raddle import limits, sizes
from raddle.dtypes import DType, TensorType
from raddle.sizes import Size
from raddle.source import Line, error
from raddle.values import Index, Node, Tensor, Value, resolve, show_indices


@dataclass
class Trace:
    """A spec for one choice of types and constants. Every size in it can be resolved."""

    name: str
    line: Line
    parameters: dict[str, Tensor | Value]
    results: tuple[Tensor, ...]
    returns_tuple: bool
    #: What the results depend on, operands first.
    nodes: list[Node]


def known_size(size: Size) -> Size:
    """`size`, from a finished trace, in terms of the parameters' sizes."""
    resolved = resolve(size)
    assert resolved is not None
    return resolved


def definition_line(function: Callable[..., Any]) -> Line:
    code = inspect.unwrap(function).__code__
    return Line(code.co_filename, code.co_firstlineno)


def parameter_names(function: Callable[..., Any], count: int, given: str) -> list[str]:
    """The names of the positional parameters, which must number `count`."""
    names: list[str] = []
    required = 0
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind == parameter.VAR_POSITIONAL:
            names += [f"{parameter.name}{n}" for n in range(count - len(names))]
        elif parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            names.append(parameter.name)
            required += parameter.default is parameter.empty
    if not required <= count <= len(names):
        raise error(
            f"{function.__name__} takes {len(names)} parameters ({', '.join(names)}), "
            f"but got {count} {given}"
        )
    return names[:count]


def _check_constants(function: Callable[..., Any], constants: Mapping[str, Any]) -> None:
    parameters = inspect.signature(function).parameters.values()
    declared = {p.name: p for p in parameters if p.kind == p.KEYWORD_ONLY}
    takes_any = any(p.kind == p.VAR_KEYWORD for p in parameters)
    for name in constants:
        if name not in declared and not takes_any:
            raise error(
                f"{function.__name__} has no constant {name!r}. Its constants, which are its "
                f"keyword-only parameters, are: {', '.join(declared) or 'none'}"
            )
    for name, parameter in declared.items():
        if parameter.default is parameter.empty and name not in constants:
            raise error(f"{function.__name__} needs constants={{{name!r}: ...}}")


def _check_result(result: object, name: str, line: Line) -> None:
    if isinstance(result, Value):
        raise error(
            f"{name} returns a value that is not yet a tensor. "
            f"Finish it with .axes({show_indices(result.free)})",
            result.line,
        )
    if not isinstance(result, Tensor):
        raise error(f"{name} must return a tensor or a tuple of them, not {result!r}", line)
    if result.states:
        raise error("a state is used outside its step. Use the result of rd.scan", result.line)
    what = "axes in an argument or a result"
    limits.check(len(result.extents), limits.OPERAND_RANK, what, result.line)


def _copy(tensor: Tensor) -> Tensor:
    axes = [Index(f"i{axis}") for axis in range(len(tensor.extents))]
    return tensor[tuple(axes)].to(tensor.dtype).axes(*axes)


def _reachable(results: Sequence[Node]) -> list[Node]:
    found: dict[int, Node] = {}
    pending = list(results)
    while pending:
        node = pending.pop()
        if node.serial not in found:
            found[node.serial] = node
            pending += node.args
    return [found[serial] for serial in sorted(found)]


def _check_size(index: Index) -> None:
    size = resolve(index.placeholder)
    if size is None:
        raise error(
            f"index {index.name} has no size. Use it alone as a subscript, or declare it with "
            f"rd.index({index.name!r}, size=...)",
            index.line,
        )
    for extent, line, axis in index.uses:
        other = resolve(extent)
        if other is not None and other != size:
            _, first_line, first = next(use for use in index.uses if resolve(use[0]) == size)
            raise error(
                f"index {index.name} has size {sizes.show(size)} from {first} (line "
                f"{first_line.number}), but {axis} has size {sizes.show(other)}. Give both axes "
                "one size, or use two indices",
                line,
            )


def trace(
    function: Callable[..., Any],
    types: Mapping[str, DType | TensorType],
    constants: Mapping[str, Any] | None,
    check_sizes: bool = True,
) -> Trace:
    """Calls `function` with a traced parameter of each type."""
    if not isinstance(constants, Mapping | None):
        raise error(f"constants= takes a dict from names to values, not {constants!r}")
    _check_constants(function, constants or {})
    parameters: dict[str, Tensor | Value] = {
        name: Tensor("parameter", (), type_.dtype, type_.shape, name)
        if isinstance(type_, TensorType)
        else Value("parameter", (), type_)
        for name, type_ in types.items()
    }
    returned = function(*parameters.values(), **(constants or {}))
    # A gradient learns the names of its further parameters only as it is traced.
    parameters = {getattr(x, "name", name): x for name, x in parameters.items()}

    line = definition_line(function)
    returns_tuple = isinstance(returned, tuple | list) and len(returned) > 0
    results = tuple(returned) if returns_tuple else (returned,)
    for result in results:
        _check_result(result, function.__name__, line)
    results = tuple(_copy(result) if result.op == "parameter" else result for result in results)

    nodes = _reachable(results)
    limits.check(len(types) + len(results), limits.OPERANDS, "arguments and results", line)
    limits.check(len(nodes), limits.OPERATIONS, "operations", line)
    limits.check(
        sum(node.op in ("reduce", "nth", "scan") for node in nodes),
        limits.REDUCTIONS,
        "reductions",
        line,
    )
    own = {parameter.serial for parameter in parameters.values()}
    for node in nodes:
        if node.op == "parameter" and node.serial not in own:
            raise error(f"{function.__name__} uses a value kept from another trace", line)
        if check_sizes and isinstance(node, Index):
            _check_size(node)
    return Trace(function.__name__, line, parameters, results, returns_tuple, nodes)
