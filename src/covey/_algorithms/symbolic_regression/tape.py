"""Compiles an expression tree to the flat arrays that the kernels run, and converts it back."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise

import numpy as np

from covey._algorithms.symbolic_regression.autodiff import Program, Workspace, run_forward_pass
from covey._algorithms.symbolic_regression.formula import (
    ABS,
    ANGLE,
    COLUMN,
    COS,
    EXP,
    ONE,
    PRODUCT,
    RADIUS,
    SIN,
    SUM,
    Node,
    NodePath,
    get_columns,
    make_column,
    make_sum,
)
from covey._backend.thread_pool import map_ranges
from covey._utils.arrays import FloatArray

# The roles of constants. FIXED ones are never fitted, because another constant makes them redundant.
# WEIGHT is a weight in an inner sum, RADIANS one in a sine or cosine, and COEFFICIENT one in the root sum.
FIXED, EXPONENT, WEIGHT, RADIANS, COEFFICIENT = ROLES = range(5)

# The size of one block's workspace, which bounds the memory that an evaluation takes.
_BLOCK_VALUES = 2**19
_MIN_BLOCK_ROWS = 64

_Edge = tuple[int, float, int]  # The child's slot, the constant, and its role.


class Tape:
    """A model as a `program`, with the value (`constants`) and role (`roles`) of the constant on each edge.

    Products gain the `extra_columns` with exponent 0, so that a fit can introduce them. `paths` locates each
    node of the program in the model.
    """

    def __init__(self, model: Node, n_columns: int, extra_columns: Sequence[int] = ()) -> None:
        self.n_columns = n_columns
        self.paths: list[NodePath] = []
        self._extra_columns = extra_columns
        self._ops: list[int] = []
        self._offsets = [0]
        self._edges: list[_Edge] = []
        self._add_sum(model, (), None)
        children, constants, roles = zip(*self._edges, strict=True)
        self.program = Program(np.array(self._ops), np.array(self._offsets), np.array(children))
        self.constants = np.array(constants, np.float64)
        self.roles = np.array(roles)

    def _add_sum(self, node: Node, path: NodePath, parent_op: int | None) -> int:
        edges = []
        for index, (term, weight) in enumerate(node.operands):
            # The first term of a sum under a power is redundant with the factors outside the sum.
            is_pivot = parent_op in (PRODUCT, ABS) and index == 0
            is_coordinate = parent_op in (RADIUS, ANGLE) and term != ONE
            is_fixed = is_pivot or is_coordinate
            if parent_op is None:
                role = COEFFICIENT
            elif is_fixed:
                role = FIXED
            else:
                role = RADIANS if parent_op in (SIN, COS) else WEIGHT
            is_extensible = not is_fixed and (term != ONE or parent_op == PRODUCT)
            edges.append((self._add_product(term, (*path, index), is_fixed, is_extensible), weight, role))
        return self._add_node(SUM, path, edges)

    def _add_product(self, term: Node, path: NodePath, is_fixed: bool, is_extensible: bool) -> int:
        edges = []
        for index, (base, exponent) in enumerate(term.operands):
            if base.op == COLUMN:
                edges.append((base.column, exponent, FIXED if is_fixed else EXPONENT))
                continue
            base_path = (*path, index)
            slot = (
                self._add_sum(base, base_path, PRODUCT) if base.op == SUM else self._add_call(base, base_path)
            )
            edges.append((slot, exponent, FIXED if base.op == EXP else EXPONENT))
        if is_extensible and self._extra_columns:
            # Exclude the coordinates of a radius or angle, so that a function of it stays one.
            excluded = {edge[0] for edge in edges} | _get_polar_columns(term)
            edges += [(column, 0.0, EXPONENT) for column in self._extra_columns if column not in excluded]
        return self._add_node(PRODUCT, path, edges)

    def _add_call(self, node: Node, path: NodePath) -> int:
        edges = [
            (self._add_sum(argument, (*path, index), node.op), 1.0, FIXED)
            for index, (argument, _) in enumerate(node.operands)
        ]
        return self._add_node(node.op, path, edges)

    def _add_node(self, op: int, path: NodePath, edges: list[_Edge]) -> int:
        """Append a node to the program, and return its slot."""
        self._edges += edges
        self._ops.append(op)
        self._offsets.append(len(self._edges))
        self.paths.append(path)
        return self.n_columns + len(self._ops) - 1

    def to_tree(self, constants: FloatArray) -> Node:
        """Return the model with these constants."""
        nodes = [make_column(index) for index in range(self.n_columns)]
        values = constants.tolist()
        for op, (start, stop) in zip(self._ops, pairwise(self._offsets), strict=True):
            operands = tuple((nodes[self._edges[edge][0]], values[edge]) for edge in range(start, stop))
            nodes.append(Node(op, operands))
        return nodes[-1]

    def allocate_workspace(self, n_rows: int) -> Workspace:
        """Return an uninitialized workspace. The caller fills the slots of the columns."""
        return Workspace(*np.empty((2, self.n_columns + len(self._ops), n_rows)))


@lru_cache(1024)
def _get_polar_columns(node: Node) -> frozenset[int]:
    """Return the columns that occur inside a radius or an angle."""
    if node.op in (RADIUS, ANGLE):
        return frozenset(get_columns(node))
    return frozenset().union(*(_get_polar_columns(child) for child, _ in node.operands))


class FormulaEvaluator:
    """A list of formulas, compiled once. A value outside a formula's domain is NaN or infinite."""

    def __init__(self, formulas: Sequence[Node], n_columns: int) -> None:
        self._tape = Tape(make_sum(*((formula, 1.0) for formula in formulas), (ONE, 1.0)), n_columns)
        _, offsets, children = self._tape.program
        is_column = children < n_columns
        self._output_slots = children[offsets[-2] : -1]
        self._input_columns = np.unique(children[is_column])
        self._log_columns = np.unique(children[is_column & (self._tape.constants % 1 != 0)])

    def __call__(self, X: FloatArray) -> FloatArray:
        """Return values of shape (n_formulas, n_rows) for `X` of shape (n_rows, n_columns)."""
        tape = self._tape
        out = np.empty((len(self._output_slots), len(X)))

        def evaluate_block(start: int, stop: int) -> None:
            workspace = tape.allocate_workspace(stop - start)
            workspace.values[self._input_columns] = X[start:stop, self._input_columns].T
            with np.errstate(all="ignore"):
                workspace.logs[self._log_columns] = np.log(workspace.values[self._log_columns])
            run_forward_pass(tape.program, tape.constants, workspace)
            out[:, start:stop] = workspace.values[self._output_slots]

        n_slots = tape.n_columns + len(tape.paths)
        map_ranges(evaluate_block, len(X), max(_BLOCK_VALUES // n_slots, _MIN_BLOCK_ROWS))
        return out


def evaluate_formulas(formulas: Sequence[Node], X: FloatArray) -> FloatArray:
    """Compile and evaluate formulas once. See `FormulaEvaluator`."""
    return FormulaEvaluator(formulas, X.shape[1])(X)
