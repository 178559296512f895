"""The decorator of every drop-in replacement: it delegates Array API input, and records where calls run."""

import inspect
from collections.abc import Callable
from functools import update_wrapper, wraps
from importlib import import_module
from types import MethodType
from typing import Any, TypeVar, cast

import numpy as np
from scipy.sparse import issparse
from sklearn import get_config
from sklearn.utils import get_tags

from covey._utils.call_report import get_report, mark_fallback, record_call
from covey._utils.sklearn_fallback import delegate_to_sklearn, make_sklearn_estimator

T = TypeVar("T", bound=Callable[..., Any])

_FIT_PREFIXES = ("fit", "partial_fit")
_PARAMETER_METHODS = ("get_params", "set_params")
# These support the Array API, but lack the tag with default parameters, or in scikit-learn 1.9.
_UNTAGGED_ARRAY_API_CLASSES = ("GaussianMixture", "MaxAbsScaler")


def drop_in(replacement: T) -> T:
    """Declare that a class or function in `covey.<package>` replaces its namesake in `sklearn.<package>`."""
    if not inspect.isclass(replacement):

        @wraps(replacement)
        def call_function(*args: Any, **kwargs: Any) -> Any:
            return _call_function(replacement, args, kwargs)

        return cast(T, call_function)

    # Methods of scikit-learn's mixins are left alone: they only call these.
    covey_classes = [base for base in replacement.__mro__ if base.__module__.startswith("covey.")]
    for name in {name for base in covey_classes for name in vars(base)}:
        if name.startswith("_") or name in _PARAMETER_METHODS or name.endswith("_request"):
            continue
        if inspect.isfunction(getattr(replacement, name)):
            setattr(replacement, name, _DispatchedMethod(replacement, name))
    return replacement


class _DispatchedMethod:
    """A method that is called directly, unless calls are recorded or Array API dispatch is enabled."""

    def __init__(self, owner: type, name: str) -> None:
        self._descriptor = inspect.getattr_static(owner, name)  # A function, or the result of `available_if`.
        descriptor = self._descriptor
        function = getattr(owner, name)
        update_wrapper(cast(Any, self), function)

        @wraps(function)
        def call_method(estimator: Any, /, *args: Any, **kwargs: Any) -> Any:
            return _call_method(owner, name, descriptor.__get__(estimator, owner), estimator, args, kwargs)

        self._call_method = call_method

    def __get__(self, estimator: Any, owner: type | None = None) -> Any:
        method = self._descriptor.__get__(estimator, owner)
        if estimator is None or not (get_report() or get_config()["array_api_dispatch"]):
            return method
        return MethodType(self._call_method, estimator)


def _call_function(function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    inputs = (*args, *kwargs.values())
    with record_call(function.__name__, _describe_fallback(inputs)):
        if _has_array_api_input(inputs):
            mark_fallback()
            function = _get_counterpart(function)
        return function(*args, **kwargs)


def _call_method(
    owner: type,
    name: str,
    method: Callable[..., Any],
    estimator: Any,
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
) -> Any:
    is_fit = name.startswith(_FIT_PREFIXES)
    inputs = (*args, *kwargs.values())
    if not name.startswith("fit"):  # An earlier fit may have left arrays of another library.
        inputs += tuple(value for key, value in vars(estimator).items() if key.endswith("_"))
    with record_call(f"{owner.__name__}.{name}", _describe_fallback(inputs)):
        if not _has_array_api_input(inputs):
            return method(*args, **kwargs)
        sklearn_class = _get_counterpart(owner)
        if not _supports_array_api(sklearn_class):
            kwargs = {key: _to_numpy(value) for key, value in kwargs.items()}
            return method(*map(_to_numpy, args), **kwargs)
        if is_fit:
            return delegate_to_sklearn(estimator, sklearn_class, name, *args, **kwargs)
        return getattr(make_sklearn_estimator(estimator, sklearn_class), name)(*args, **kwargs)


def _get_counterpart(replacement: Any) -> Any:
    package = replacement.__module__.split(".")[1]
    return getattr(import_module(f"sklearn.{package}"), replacement.__name__)


def _supports_array_api(sklearn_class: type) -> bool:
    """Return whether the class supports the Array API with any parameters."""
    return (
        sklearn_class.__name__ in _UNTAGGED_ARRAY_API_CLASSES or get_tags(sklearn_class()).array_api_support
    )


def _is_array_api_array(value: Any) -> bool:
    """Return whether `value` is an array of a library other than NumPy, such as PyTorch or CuPy."""
    return hasattr(type(value), "__dlpack__") and not isinstance(value, np.ndarray)


def _has_array_api_input(inputs: tuple[Any, ...]) -> bool:
    return get_config()["array_api_dispatch"] and any(map(_is_array_api_array, inputs))


def _to_numpy(value: Any) -> Any:
    return np.asarray(value) if _is_array_api_array(value) else value


def _describe_fallback(inputs: tuple[Any, ...]) -> str:
    """Return the reason to report if a call with these inputs is delegated."""
    if _has_array_api_input(inputs):
        return "Array API input"
    return "sparse input" if any(map(issparse, inputs)) else "options that covey does not accelerate"
