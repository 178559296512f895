"""Reference evaluation of a formula from its text."""

import ast
import operator

import numpy as np

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: np.float_power,
    ast.USub: operator.neg,
}


def evaluate_formula(text, columns):
    """Evaluate arithmetic, with ^ or ** for powers, on a dict of columns and NumPy's functions."""

    def evaluate_node(node):
        match node:
            case ast.Constant(number):
                return number
            case ast.Name(name):
                return np.pi if name == "pi" else columns[name]
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](evaluate_node(operand))
            case ast.BinOp(left, op, right):
                return _OPERATORS[type(op)](evaluate_node(left), evaluate_node(right))
            case ast.Call(ast.Name(name), arguments):
                return getattr(np, "log" if name == "ln" else name)(*map(evaluate_node, arguments))
        raise ValueError(f"{ast.unparse(node)} is not arithmetic")

    return evaluate_node(ast.parse(text.replace("^", "**"), mode="eval").body)
