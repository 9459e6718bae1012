"""Update rules. Each is a plain function that returns `updates` for `pytensor.function`.

A rule keeps its state in shared variables named after the parameter, such as `layer0_W.delta`.
Rates may be numbers or symbolic scalars.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from ndsb.ops.orthogonalise import Orthogonalise

Updates = list[tuple[Any, Any]]


def clipped(step: Any, bound: Any = 0.0004) -> Any:
    """Each element to within +-bound. The post gives no bound."""
    return pt.clip(step, -_like(step, bound), _like(step, bound))


def momentum(params: Sequence[Any], grads: Sequence[Any], eta: Any, rho: Any = 0.9, clip: Any = None) -> Updates:
    """The first post's rule.

    delta <- clipped(rho * delta - eta * grad), each element to within +-clip
    param <- param + delta
    """
    updates = []
    for param, grad in zip(params, grads, strict=True):
        delta = _state(param, "delta")
        step = _like(param, rho) * delta - _like(param, eta) * _like(param, grad)
        if clip is not None:
            step = clipped(step, clip)
        updates += [(delta, step), (param, param + step)]
    return updates


def nesterov(params: Sequence[Any], grads: Sequence[Any], eta: Any, rho: Any = 0.9) -> Updates:
    """Momentum that looks one step ahead.

    delta <- rho * delta - eta * grad
    param <- param + rho * delta - eta * grad
    """
    updates = []
    for param, grad in zip(params, grads, strict=True):
        delta, descent = _state(param, "delta"), _like(param, eta) * _like(param, grad)
        step = _like(param, rho) * delta - descent
        updates += [(delta, step), (param, param + _like(param, rho) * step - descent)]
    return updates


def adamw(
    params: Sequence[Any],
    grads: Sequence[Any],
    eta: Any,
    betas: tuple[float, float] = (0.9, 0.999),
    epsilon: float = 1e-8,
    weight_decay: Any = 0.0,
) -> Updates:
    """Adam, with weight decay kept apart from the gradient.

    m, v <- running means of grad and grad ** 2, over 1 - beta ** t to undo their start from zero
    param <- param * (1 - eta * weight_decay) - eta * m / (sqrt(v) + epsilon)
    """
    if not params:
        return []
    first, updates = params[0], []
    # 1 - beta ** t is the same running mean, of ones.
    warmth = [_state(first, role, scalar=True) for role in ("mean_weight", "square_weight")]
    warmed = [_blend(old, 1, beta) for old, beta in zip(warmth, betas, strict=True)]
    rate = _like(first, eta) * pt.sqrt(warmed[1]) / warmed[0]
    floor = _like(first, epsilon) * pt.sqrt(warmed[1])
    for param, grad in zip(params, grads, strict=True):
        mean, square, grad = _state(param, "mean"), _state(param, "square"), _like(param, grad)
        m, v = _blend(mean, grad, betas[0]), _blend(square, grad * grad, betas[1])
        step = _like(param, rate) * m / (pt.sqrt(v) + _like(param, floor))
        updates += [(mean, m), (square, v), (param, _decayed(param, eta, weight_decay) - step)]
    return [*zip(warmth, warmed, strict=True), *updates]


def muon(
    params: Sequence[Any],
    grads: Sequence[Any],
    eta: Any,
    rho: Any = 0.9,
    weight_decay: Any = 0.0,
    steps: int = 4,
) -> Updates:
    """Nesterov momentum whose step is made orthogonal, for filters and (in, out) weight matrices.

    velocity <- rho * velocity + grad
    param <- param * (1 - eta * weight_decay) - eta * sqrt(max(1, out / in)) * orthogonal(grad + rho * velocity)
    """
    updates = []
    for param, grad in zip(params, grads, strict=True):
        if param.ndim < 2 or steps < 1:
            raise ValueError(f"Muon takes matrices and filters, and at least one step. Give {param} to `adamw`.")
        shape = param.get_value(borrow=True).shape
        velocity = _state(param, "velocity")
        grad = _like(param, grad)
        rows, columns = shape[0], math.prod(shape[1:])
        widening = columns / rows if param.ndim == 2 else rows / columns
        moved = _like(param, rho) * velocity + grad
        direction = Orthogonalise(steps)((grad + _like(param, rho) * moved).reshape((rows, columns)))
        step = _like(param, eta) * _like(param, max(1, widening) ** 0.5) * pt.reshape(direction, shape)
        updates += [(velocity, moved), (param, _decayed(param, eta, weight_decay) - step)]
    return updates


def averaged(params: Sequence[Any], updates: Updates, decay: Any = 0.99) -> Updates:
    """A running mean of each parameter as `updates` leaves it. Each pair's first is that mean's variable.

    average <- decay * average + (1 - decay) * param
    """
    new_values, pairs = dict(updates), []
    for param in params:
        average = _state(param, "average")
        average.set_value(param.get_value())
        pairs.append((average, _blend(average, new_values.get(param, param), decay)))
    return pairs


def _blend(old: Any, new: Any, decay: Any) -> Any:
    return _like(old, decay) * old + _like(old, 1 - decay) * _like(old, new)


def _decayed(param: Any, eta: Any, weight_decay: Any) -> Any:
    return param * (_like(param, 1) - _like(param, eta) * _like(param, weight_decay))


def _state(param: Any, role: str, scalar: bool = False) -> Any:
    zeros = np.zeros(() if scalar else param.get_value(borrow=True).shape, param.dtype)
    return pytensor.shared(zeros, name=f"{param.name}.{role}", shape=() if scalar else param.type.shape)


def _like(param: Any, value: Any) -> Any:
    """In the parameter's precision: a Python float would turn float32 into float64."""
    return value.astype(param.dtype) if isinstance(value, pt.TensorVariable) else np.asarray(value, param.dtype)
