"""Formulas as immutable expression trees.

The levels alternate. A sum holds weighted products (its terms); a product holds powers of columns, sums and
function calls; a call holds sums. The empty product is 1. A model is a sum whose terms are the features.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

COLUMN, SUM, PRODUCT, EXP, LOG, SIN, COS, TANH, ASIN, ABS, RADIUS, ANGLE = range(12)

# The operand indices that lead from the root to a node.
NodePath = tuple[int, ...]


class Node(NamedTuple):
    """An operation on `operands`: children, each with its weight in a sum or its exponent in a product."""

    op: int
    operands: tuple[tuple["Node", float], ...] = ()
    column: int = -1


Operand = tuple[Node, float]
ONE = Node(PRODUCT)


def make_column(index: int) -> Node:
    return Node(COLUMN, (), index)


def make_product(*factors: Operand) -> Node:
    """Return the product of (base, exponent) pairs, with nested products flattened and equal bases merged."""
    exponents: dict[Node, float] = {}
    for factor, outer_exponent in factors:
        for base, inner_exponent in as_term(factor).operands:
            exponents[base] = exponents.get(base, 0.0) + inner_exponent * outer_exponent
    return Node(PRODUCT, tuple(sorted(factor for factor in exponents.items() if factor[1])))


def as_term(node: Node) -> Node:
    """Wrap a node in a product, unless it is one."""
    return node if node.op == PRODUCT else Node(PRODUCT, ((node, 1.0),))


def make_sum(*terms: Operand) -> Node:
    """Return the sum of (term, weight) pairs. A weight of 0 is kept, as a constant yet to be fitted."""
    return Node(SUM, tuple((as_term(term), weight) for term, weight in terms))


def make_call(op: int, *arguments: Node) -> Node:
    sums = (node if node.op == SUM else make_sum((node, 1.0)) for node in arguments)
    return Node(op, tuple((argument, 1.0) for argument in sums))


def make_offset(node: Node, origin: float, scale: float = 1.0) -> Node:
    """Return (node - origin) / scale."""
    return make_sum((node, 1 / scale), (ONE, -origin / scale))


def make_one_plus(node: Node, weight: float) -> Node:
    """Return 1 + weight * node."""
    return make_sum((ONE, 1.0), (node, weight))


def make_model(*terms: Node) -> Node:
    """Return a model of these terms and an intercept, with all weights 0."""
    return make_sum(*((term, 0.0) for term in (*terms, ONE)))


def ensure_intercept(model: Node) -> Node:
    """Return the model with an intercept as its last term."""
    if model.operands and model.operands[-1][0] == ONE:
        return model
    return Node(SUM, (*model.operands, (ONE, 0.0)))


def get_terms(model: Node) -> list[Node]:
    """Return the terms of a model, without the intercept."""
    return [term for term, _ in model.operands if term != ONE]


def is_raw_column(term: Node) -> bool:
    """Return whether a term is one untransformed column."""
    if len(term.operands) != 1:
        return False
    base, exponent = term.operands[0]
    return base.op == COLUMN and exponent == 1


def walk_tree(node: Node, path: NodePath = ()) -> Iterator[tuple[NodePath, Node]]:
    """Yield every node with its path, in preorder."""
    yield path, node
    for index, (child, _) in enumerate(node.operands):
        yield from walk_tree(child, (*path, index))


def get_columns(node: Node) -> list[int]:
    """Return the sorted indices of the columns that a formula reads."""
    return sorted({leaf.column for _, leaf in walk_tree(node) if leaf.op == COLUMN})


def get_nesting_depth(node: Node) -> int:
    """Return the maximum number of nested calls and parenthesized sums."""
    depths = (
        get_nesting_depth(child) + (node.op == PRODUCT and child.op != COLUMN) for child, _ in node.operands
    )
    return max(depths, default=0)


def get_operand(node: Node, path: NodePath) -> Operand:
    """Return the node at a nonempty `path`, with its constant."""
    operand = node.operands[path[0]]
    return get_operand(operand[0], path[1:]) if len(path) > 1 else operand


def replace_operand(node: Node, path: NodePath, *operands: Operand) -> Node:
    """Return a copy with `operands` in place of the operand at `path`. An index past the end appends."""
    index = path[0]
    if len(path) > 1:
        child, constant = node.operands[index]
        operands = ((replace_operand(child, path[1:], *operands), constant),)
    elif node.op == SUM:
        operands = make_sum(*operands).operands
    return Node(node.op, node.operands[:index] + operands + node.operands[index + 1 :])


def remap_columns(node: Node, columns: Sequence[int] | Mapping[int, int]) -> Node:
    """Return the formula with column i replaced by columns[i]."""
    if node.op == COLUMN:
        return make_column(columns[node.column])
    return Node(
        node.op, tuple((remap_columns(child, columns), constant) for child, constant in node.operands)
    )
