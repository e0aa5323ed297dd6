"""From a formula, as R writes it, to each term's columns and the words for them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from anamode.core.arrays import Floats
from anamode.core.errors import AnamodeError, listed, warn
from anamode.core.io.sheets import folded
from anamode.core.io.subjects import SubjectsTable
from anamode.core.resources import require_memory
from anamode.core.shape.population import Aligned
from anamode.core.shape.statistics import variables
from anamode.core.shape.statistics.syntax import Node, parse
from anamode.core.shape.statistics.variables import Factor

_EXAMPLE = 'A formula reads like "log(size) + species * site".'
_RESPONSES = ("", "shape", "shapes", "coords", "y")
_JOINING = ("-", "*", "/", ":", "%in%", "**")
_MAX_TERMS = 256
_USUAL_LEVEL = 5  # beside levels of so many subjects, a level of one stands out
_UNIT = re.compile(
    r"(.+?)(?:[ _.]+in)?[ _.(\[]+(?:([Yy]ear|[Mm]onth|[Ww]eek|[Dd]ay)s?|(kg|mg|mm|cm))[)\].]?"
)


@dataclass(frozen=True)
class Variable:
    """A column of the table or a function of some, which are its `sources`.

    Its `value` is a factor, or columns (N, k). `ranks` (N,) order the subjects: they are a
    factor's codes, or the numbers that a curve is a function of, whose name is `ranked`.
    """

    name: str
    value: Factor | Floats
    ranks: Floats
    ranked: str
    sources: frozenset[str]

    @property
    def kind(self) -> str:
        if isinstance(self.value, Factor):
            return "factor"
        return "slope" if self.value.shape[1] == 1 else "curve"

    def at(self, subject: int) -> str:
        if isinstance(self.value, Factor):
            return self.value.levels[int(self.ranks[subject])]
        return f"{self.ranked} {self.ranks[subject]:.4g}"


# A term before it has columns: its variables, by their text in folded case.
Product = dict[str, Variable]


@dataclass(frozen=True)
class Term:
    """The product of some `variables`, as `columns` (N, k).

    Each column has a short title, and words that say what its coefficient is.
    """

    variables: tuple[Variable, ...]
    columns: Floats
    titles: tuple[str, ...]
    words: tuple[str, ...]

    @property
    def name(self) -> str:
        return ":".join(variable.name for variable in self.variables)

    @property
    def kind(self) -> str:
        return " by ".join(variable.kind for variable in self.variables)

    @property
    def sources(self) -> set[str]:
        return {source for variable in self.variables for source in variable.sources}

    def is_part_of(self, other: "Term") -> bool:
        return {v.name for v in self.variables} <= {v.name for v in other.variables}


def terms(formula: str, table: SubjectsTable, population: Aligned, *unused: str) -> list[Term]:
    """The terms but the intercept: main effects as written, then interactions by their order.

    A full stop stands for every column but those that name the subjects, and the `unused`.
    """
    known: dict[str, Variable] = {}

    def variable(node: Node) -> list[Product]:
        if node.text == ".":
            titles = (t for t in table.titles if folded(t) not in map(folded, unused))
            return [product for t in titles for product in variable(Node("name", t, f"`{t}`"))]
        key = folded(node.text).replace("`", "")
        if key not in known:
            known[key] = _variable(node, table, population)
        return [{key: known[key]}]

    products = sorted(filter(None, _expanded(_parsed(formula), variable)), key=len)
    if not products:
        raise AnamodeError(f"The formula needs a term. {_EXAMPLE}")
    found = []
    for place, product in enumerate(products):
        # R's rule: a factor loses its first level if an earlier term stands in for that level.
        earlier = [{}, *products[:place]]
        against = [any(product.keys() - {key} <= e.keys() for e in earlier) for key in product]
        found.append(term(list(product.values()), against))
    return found


def column_names(formula: str) -> list[str]:
    """The columns that a table must have."""
    names = dict.fromkeys(_parsed(formula).names())
    return [name for name in names if name.lower() not in (*variables.CENTROID_SIZE, ".")]


def main_effect(name: str, table: SubjectsTable, population: Aligned, factor: bool = False) -> Term:
    """The term of one column, whatever its title holds; a `factor` even if it has numbers."""
    node = Node("name", name, name)
    return term(
        [_variable(Node("call", "C", name, (node,)) if factor else node, table, population)]
    )


def _parsed(formula: str) -> Node:
    if not isinstance(formula, str):
        raise AnamodeError(f"`formula` must be text. {_EXAMPLE}")
    left, _, right = formula.rpartition("~")
    if left.strip().lower().rpartition("$")[2] not in _RESPONSES:
        raise AnamodeError(f"The response is always shape, not {left.strip()}. {_EXAMPLE}")
    try:
        return parse(right.strip() or "1")
    except AnamodeError as error:
        raise AnamodeError(f"The formula {formula!r} can't be read: {error}. {_EXAMPLE}") from None


def _expanded(node: Node, variable: Callable[[Node], list[Product]]) -> list[Product]:
    """R's algebra of terms. What reads as arithmetic is refused, though R would take some of it."""
    mark, last = node.word, node.parts[-1].text if node.parts else ""
    mistaken = AnamodeError(f"In a formula, {node.text} is not arithmetic. Write I({node.text}).")
    if node.kind == "name" or (node.kind == "call" and mark != "Error"):
        return variable(node)
    if node.kind == "text":
        raise AnamodeError(f"In a formula, write a title in backticks, and not as {node.text}.")
    if node.text == "1":
        return [{}]
    if mark in ("|", "Error"):
        raise AnamodeError(f"A formula can't hold {node.text}. Name that column in `individual`.")
    if node.text == "0" or (mark, last) == ("-", "1"):
        raise AnamodeError(f"The formula must keep its intercept. {_EXAMPLE}")
    numbers = {part.text for part in node.parts if part.kind == "number"}
    if mark in ("(", "+"):
        if numbers - {"0", "1"}:
            raise mistaken
        return _distinct([product for part in node.parts for product in _expanded(part, variable)])
    if len(node.parts) < 2 or mark not in _JOINING or (numbers and mark != "**"):
        raise mistaken
    first = _expanded(node.parts[0], variable)
    if mark == "**":
        if len(first) < 2 or not all(first) or not last.isdecimal() or not int(last):
            raise mistaken
        found = first
        for _ in range(min(int(last), len(first)) - 1):
            found = _distinct(found + _crossed(found, first))
        return found
    second = _expanded(node.parts[1], variable)
    if mark == "-":
        kept = [product for product in first if all(product.keys() != p.keys() for p in second)]
        if len(kept) == len(first):
            raise mistaken
        return kept
    both = _merged(first + second).values()
    if len(both) == 1 or (mark == "/" and all(each.kind == "slope" for each in both)):
        raise mistaken
    if mark == "/":
        return _distinct(first + _crossed([_merged(first)], second))
    if mark == "%in%":
        return _crossed(first, [_merged(second)])
    return _distinct((first + second) * (mark == "*") + _crossed(first, second))


def _merged(products: list[Product]) -> Product:
    return {key: each for product in products for key, each in product.items()}


def _crossed(first: list[Product], second: list[Product]) -> list[Product]:
    return _distinct([one | other for one in first for other in second])


def _distinct(products: list[Product]) -> list[Product]:
    found: dict[frozenset[str], Product] = {}
    for product in products:
        found.setdefault(frozenset(product), product)
    if len(found) > _MAX_TERMS:
        raise AnamodeError(f"The formula has more than {_MAX_TERMS} terms.")
    return list(found.values())


def _variable(node: Node, table: SubjectsTable, population: Aligned) -> Variable:
    value, count = variables.evaluate(node, table, population), len(population.subjects)
    name = node.word if node.kind == "name" else node.text
    cells = value.codes if isinstance(value, Factor) else value
    if cells.shape[:1] != (count,) or cells.dtype.kind not in "bif" or not node.names():
        raise AnamodeError(f"The term {name} is constant. Leave it out.")
    if not isinstance(value, Factor):
        logical = value.ndim == 1 and value.dtype == bool
        value = Factor.of(value) if logical else 1.0 * value.reshape(count, -1)
    sources = frozenset(map(folded, node.names()))
    if isinstance(value, Factor):
        sizes = np.bincount(value.codes)[value.codes]
        if np.median(sizes) >= _USUAL_LEVEL and (lone := value.words[sizes == 1].tolist()):
            warn(f"In {name}, one subject alone has {listed([*map(repr, lone)])}. Is it misspelt?")
        return Variable(name, value, value.codes.astype(float), name, sources)
    if value.shape[1] == 1:
        return Variable(name, value, value[:, 0], name, sources)
    inner = _variable(node.parts[0], table, population)
    return Variable(name, value, inner.ranks, inner.ranked, sources)


def term(parts: Sequence[Variable], against_first: Sequence[bool] = (True,)) -> Term:
    """Columns that are zero throughout, for levels that never meet, are left out."""
    (columns, labels), *others = map(_coded, parts, against_first)
    chosen = [[label] for label in labels]
    for own, labels in others:
        right, left = np.nonzero(np.abs(own).T @ np.abs(columns))
        require_memory(48 * len(own) * len(left), f"An interaction with {parts[0].name}")
        columns = columns[:, left] * own[:, right]
        chosen = [[*chosen[a], labels[b]] for a, b in zip(left, right, strict=True)]
    # What changes comes first, and then where: "per unit of age, in treated minus control".
    order = sorted(
        range(len(parts)), key=lambda n: (parts[n].kind == "factor", not against_first[n])
    )
    joints = [", in " if parts[n].kind == "factor" else ", " for n in order]
    return Term(
        tuple(parts),
        columns,
        tuple(":".join(title for title, _ in each) for each in chosen),
        tuple(
            "".join(joint + each[n][1] for joint, n in zip(["", *joints[1:]], order, strict=True))
            for each in chosen
        ),
    )


def _coded(variable: Variable, against_first: bool) -> tuple[Floats, list[tuple[str, str]]]:
    """The columns (N, k), each with its title and its words."""
    name, value = variable.name, variable.value
    if isinstance(value, Factor):
        first, *others = levels = value.levels
        require_memory(48 * len(value.codes) * len(levels), f"The factor {name}")
        columns = 1.0 * (value.codes[:, None] == np.arange(len(levels)))
        if against_first:
            return columns[:, 1:], [(f"{name}[T.{n}]", f"{n} minus {first}") for n in others]
        return columns, [(f"{name}[{level}]", level) for level in levels]
    if variable.kind == "curve":
        titles = [f"{name}[{number}]" for number in range(1, value.shape[1] + 1)]
        return value, [(title, f"per unit of {title}") for title in titles]
    unit = folded(name) in variable.sources and _UNIT.fullmatch(name)
    words = f"per {(unit[2] or unit[3]).lower()} of {unit[1]}" if unit else f"per unit of {name}"
    return value, [(name, words)]
