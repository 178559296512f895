"""Delegation to scikit-learn, for inputs and options that covey does not speed up."""

import inspect
from typing import Any

import sklearn

from covey._utils.arrays import is_dask
from covey._utils.call_report import mark_fallback
from covey._utils.exceptions import InputError

# Where releases of scikit-learn differ, covey follows the one installed. 1.9 is the last for Python 3.11.
SKLEARN_1_9 = sklearn.__version__.startswith("1.9.")


def make_sklearn_estimator(estimator: Any, sklearn_class: type, **overrides: Any) -> Any:
    """Return scikit-learn's estimator with the same parameters and, if any, the same fitted attributes."""
    mark_fallback()
    accepted_names = inspect.signature(sklearn_class).parameters
    params = {
        name: value for name, value in estimator.get_params(deep=False).items() if name in accepted_names
    }
    delegate = sklearn_class(**params | overrides)
    vars(delegate).update(_get_fitted_attributes(estimator))
    return delegate


def delegate_to_sklearn(
    estimator: Any,
    sklearn_class: type,
    method: str,
    *args: Any,
    overrides: dict[str, Any] | None = None,
    **kwargs: Any,
) -> Any:
    """Call `method` on the equivalent scikit-learn estimator, and copy its fitted attributes.

    `overrides` replaces the parameter values that only covey accepts.
    """
    if any(map(is_dask, args)):
        raise InputError(
            "These parameters are delegated to scikit-learn, which needs X in memory; pass X.compute()."
        )
    delegate = make_sklearn_estimator(estimator, sklearn_class, **overrides or {})
    result = getattr(delegate, method)(*args, **kwargs)
    for name in _get_fitted_attributes(estimator):
        delattr(estimator, name)
    vars(estimator).update(_get_fitted_attributes(delegate))
    return estimator if result is delegate else result


def _get_fitted_attributes(estimator: Any) -> dict[str, Any]:
    params = estimator.get_params(deep=False)
    return {name: value for name, value in vars(estimator).items() if name not in params}
