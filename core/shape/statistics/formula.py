"""From a formula, as R writes it, to each term's columns."""

import ast
import re
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Array, Floats
from anamode.core.errors import AnamodeError, listed
from anamode.core.shape.population import Aligned
from anamode.core.shape.statistics import variables

_EXAMPLE = 'A formula reads like "log(size) + species * site".'
_ELEMENTWISE = ("log", "log2", "log10", "log1p", "exp", "sqrt", "abs", "sin", "cos")
_FUNCTIONS = {name: getattr(np, name) for name in _ELEMENTWISE}
_CALLS = (*_ELEMENTWISE, "I", "C", "poly", "bs", "center", "scale")
_DOTTED = (*(f"np.{name}" for name in _ELEMENTWISE), "contr.treatment", "contr.sum")
_SYNTAX = (ast.Name, ast.Constant, ast.List, ast.keyword, ast.UnaryOp, ast.Compare)
_OPERATORS = (ast.Load, ast.operator, ast.unaryop, ast.cmpop)
_MAX_DEGREE = 100
# Skips text in quotes, constants, functions and their options, and captures the other names.
_WORDS = re.compile(
    r"""`(.*?)`|'.*?'|".*?"|\b(?:True|False|contr\.\w+)\b"""
    r"|(?<![\w.])([^\W\d][\w.]*+)(?!\s*(?:\(|=[^=]))"
)


@dataclass(frozen=True)
class Term:
    """The product of some `factors`, as `columns` (N, k) with their `titles`.

    `levels` (N,) has each subject's level, if the term is a single categorical column.
    """

    name: str
    factors: frozenset[str]
    columns: Floats
    titles: tuple[str, ...]
    levels: Array | None


def terms(formula: str, table: variables.Table, population: Aligned) -> list[Term]:
    """The terms but the intercept: main effects as written, then interactions by their order."""
    from formulaic import Formula
    from pandas import Categorical, DataFrame

    text = _right_side(formula)
    try:
        parsed = Formula(text)
        written = list(map(str, parsed))
        for factor in (factor for term in parsed for factor in term.factors):
            if factor.eval_method.value == "python":
                _require_arithmetic(factor.expr)
    except Exception as error:
        raise _unreadable(formula, error) from error
    if "1" not in written or len(written) < 2:
        raise AnamodeError(f"The formula needs a term, and must keep its intercept. {_EXAMPLE}")
    values = {name: variables.variable(table, name, population) for name in _variables(text)}
    frame = DataFrame(
        {
            name: Categorical(cells, variables.levels(cells)) if cells.dtype.kind == "U" else cells
            for name, cells in values.items()
        }
    )
    try:
        with np.errstate(all="ignore"):
            matrix = parsed.get_model_matrix(frame, context=_FUNCTIONS, na_action="ignore")
        columns, titles = matrix.to_numpy(float), list(map(str, matrix.columns))
    except Exception as error:
        raise _unreadable(formula, error) from error
    found = [
        Term(
            str(term),
            frozenset(map(str, term.factors)),
            columns[:, part],
            tuple(titles[part]),
            _levels(str(term), values),
        )
        for term, part in matrix.model_spec.term_slices.items()
        if str(term) != "1"
    ]
    for term in found:
        if len(bad := np.flatnonzero(~(np.abs(term.columns) < 1e150).all(axis=1))):
            lacking = listed([population.subjects[index] for index in bad])
            raise AnamodeError(f"The term {term.name} has no finite value for {lacking}.")
    return found


def _require_arithmetic(expression: str) -> None:
    """formulaic evaluates what is in brackets as Python, so nothing but sums may reach it."""
    from formulaic.utils.code import sanitize_variable_names

    tree = ast.parse(sanitize_variable_names(expression, {}, {}).strip(), mode="eval")
    for node in ast.walk(tree.body):
        if not _is_allowed(node):
            raise ValueError(
                f"{ast.unparse(node)} is not allowed. It may hold columns, numbers, arithmetic, "
                f"and the functions {', '.join(_CALLS)}"
            )


def _is_allowed(node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute):
        return ast.unparse(node) in _DOTTED
    if isinstance(node, ast.Call):
        name, arguments = ast.unparse(node.func), [*node.args, *(k.value for k in node.keywords)]
        whole = [a.value for a in arguments if isinstance(a, ast.Constant) and type(a.value) is int]
        huge = name in ("poly", "bs") and max(whole, default=0) > _MAX_DEGREE
        return name in _CALLS + _DOTTED and not huge
    if isinstance(node, ast.BinOp):  # on numbers alone, a power could run for ever
        named = any(isinstance(part, ast.Name) for part in ast.walk(node))
        return named or isinstance(node.op, ast.Div | ast.Add | ast.Sub)
    return isinstance(node, _SYNTAX + _OPERATORS)


def _levels(term: str, values: dict[str, Array]) -> Array | None:
    if term in values:
        return values[term] if values[term].dtype.kind == "U" else None
    factor = re.fullmatch(r"C\(`?([^,()`]+)`?(,[^:]*)?\)", term)
    return values.get(factor[1]) if factor else None


def column_names(formula: str) -> list[str]:
    """The columns that a table must have."""
    return [name for name in _variables(_right_side(formula)) if name.lower() != "size"]


def _variables(text: str) -> list[str]:
    """formulaic's own list would miss a column with a function's name, such as `center`."""
    return list(dict.fromkeys(filter(None, map("".join, _WORDS.findall(text)))))


def _right_side(formula: str) -> str:
    if not isinstance(formula, str):
        raise AnamodeError(f"formula must be text. {_EXAMPLE}")
    left, _, right = formula.rpartition("~")
    if left.strip().lower() not in ("", "shape", "shapes", "coords", "y"):
        raise AnamodeError(f"The response is always shape, not {left.strip()}. {_EXAMPLE}")
    outside, groups = re.sub("`.*?`", "x", right), 1
    while groups:
        outside, groups = re.subn(r"\([^()]*\)", "#", outside)
    if power := re.search(r"(\w+)\s*(?:\^|\*\*)\s*(\d+)", outside):
        raise AnamodeError(
            f"In a formula, {power[0]} is only {power[1]}. For its power, write "
            f"I({power[1]}**{power[2]})."
        )
    if "|" in re.sub("`.*?`", "", right):
        raise AnamodeError(f"Random effects (|) are not supported. {_EXAMPLE}")
    # R's spellings.
    right = _WORDS.sub(lambda word: f"`{word[2]}`" if "." in (word[2] or "") else word[0], right)
    right = re.sub(r"\b(?:as\.)?factor\(", "C(", right)
    return re.sub(r"\^(?=[^()]*\))", "**", right)


def _unreadable(formula: str, error: Exception) -> AnamodeError:
    cause = str(error).partition("\n")[0].rstrip(".")
    return AnamodeError(f"The formula {formula!r} can't be used: {cause}. {_EXAMPLE}")
