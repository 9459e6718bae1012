"""The compiled `train` function: one batch's cost, its gradients and the updates."""

from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt
from pytensor.compile import SharedVariable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.special import log_softmax

from ndsb import updates as rules
from ndsb.errors import UserError
from ndsb.networks.building import Network, layer_of
from ndsb.networks.user_code import running_user_code
from ndsb.ops.backends import choose, compile_graph
from ndsb.ops.likelihood import NegativeLogLikelihood
from ndsb.recipes import Recipe


def compile_train(
    network: Network,
    recipe: Recipe,
    functions: Mapping[str, Any] | None = None,
    class_weights: np.ndarray | None = None,
) -> tuple[Any, dict[str, Any]]:
    """`train(images, sizes, seed, y, eta, C)`, which returns the log loss, and every variable of its state.

    With teachers, their softened probabilities follow `y`. `functions` are a Python recipe's.
    """
    y, eta, C = pt.fmatrix("y"), pt.fscalar("eta"), pt.fscalar("C")
    logits, params, functions = network.training_logits, _trained(network, recipe.frozen), functions or {}

    loss = NegativeLogLikelihood(soft=True)(logits, y)
    cost, targets = loss, [y]
    if "loss" in functions:
        cost = _own_cost(functions["loss"], logits, y)
    elif class_weights is not None:
        cost = -pt.sum(log_softmax(logits, axis=1) * _for_each_view(y * class_weights, logits), axis=1).mean()
    if recipe.teachers:
        targets.append(pt.fmatrix("soft"))
        cost = _distillation_cost(recipe, cost, logits, targets[1])
    if recipe.l2:
        l2_norm = sum(pt.sum(param**2) for param in params)
        cost = cost + C * l2_norm
    grads = pytensor.grad(cost, params, disconnected_inputs="ignore")

    if "updates" in functions:
        updates = _own_updates(functions["updates"], params, grads, eta, network)
    else:
        updates = _optimise(recipe, params, network.last_params, grads, eta)
    updates += network.state_updates
    inputs = [network.inputs.images, network.inputs.sizes, network.inputs.seed, *targets, eta, C]
    state = network.variables | {variable.name: variable for variable, _ in updates}
    train = compile_graph(inputs, loss, recipe.backend, updates, recipe.reduced_precision)
    # PyTensor's check of the inputs would fetch the images back from the device.
    train.trust_input = choose(recipe.backend) == "jax"
    return train, state


def _trained(network: Network, frozen: list[str]) -> list[Any]:
    layers = list(dict.fromkeys(map(layer_of, network.params)))
    for pattern in frozen:
        if not any(fnmatchcase(layer, pattern) for layer in layers):
            raise UserError(f"frozen names {pattern!r}, which is no layer with weights: {', '.join(layers)}.")
    params = [param for param in network.params if not any(fnmatchcase(layer_of(param), name) for name in frozen)]
    if not params:
        raise UserError("No weights are left to train. Freeze fewer layers, or give the network some.")
    return params


def _for_each_view(rows: Any, logits: Any) -> Any:
    return pt.broadcast_to(rows, (logits.shape[0] // rows.shape[0], *rows.shape)).reshape(logits.shape)


def _own_cost(loss: Any, logits: Any, y: Any) -> Any:
    with running_user_code():
        cost = loss(logits, pt.argmax(_for_each_view(y, logits), axis=1))
    if not isinstance(cost, pt.TensorVariable) or cost.ndim or logits not in ancestors([cost]):
        raise UserError("`loss(logits, y)` must return a symbolic scalar that depends on the logits, such as a mean.")
    return cost


def _own_updates(rule: Any, params: list[Any], grads: Any, eta: Any, network: Network) -> rules.Updates:
    """Each gets its variable's type, and each variable a name of its own, under which a checkpoint holds it."""
    with running_user_code():
        pairs = rule(list(params), list(grads), eta)
    try:
        updates = {old: old.type.filter_variable(pt.cast(new, old.dtype)) for old, new in dict(pairs).items()}
    except (TypeError, ValueError, AttributeError):
        updates = {}
    if not updates.keys() & set(params) or not all(isinstance(old, SharedVariable) for old in updates):
        raise UserError(
            "`updates` must return pairs of a shared variable and its new value, as ndsb.updates' rules do."
        )
    for index, variable in enumerate(old for old in updates if old not in network.variables.values()):
        variable.name = f"{variable.name or 'state'}.{index}"
    return list(updates.items())


def _distillation_cost(recipe: Recipe, loss: Any, logits: Any, soft: Any) -> Any:
    """Hinton et al. (2015). The square keeps the size of the gradient the same at any temperature."""
    weight, temperature = recipe.teacher_weight, recipe.teacher_temperature
    imitation = NegativeLogLikelihood(soft=True)(logits / np.float32(temperature), soft)
    return np.float32(1 - weight) * loss + np.float32(weight * temperature**2) * imitation


def _optimise(recipe: Recipe, params: list[Any], last: list[Any], grads: Any, eta: Any) -> rules.Updates:
    if recipe.optimizer == "momentum":
        return rules.momentum(params, grads, eta, recipe.rho, recipe.clip or None)
    if recipe.optimizer == "nesterov":
        return rules.nesterov(params, grads, eta, recipe.rho)

    def chosen(group: list[Any]) -> tuple[list[Any], list[Any]]:
        return group, [grads[params.index(param)] for param in group]

    weights = [param for param in params if param.ndim > 1]
    # Muon suits only the inner layers.
    inner = [w for w in weights if recipe.optimizer == "muon" and w not in last and not _meets_the_data(w)]
    return (
        rules.muon(
            *chosen(inner),
            eta * np.float32(recipe.muon_rate / recipe.learning_rate),
            recipe.rho,
            recipe.weight_decay,
        )
        + rules.adamw(*chosen([w for w in weights if w not in inner]), eta, weight_decay=recipe.weight_decay)
        + rules.adamw(*chosen([param for param in params if param.ndim < 2]), eta)
    )


def _meets_the_data(weights: Any) -> bool:
    """Whether these filters or this matrix read the image's few channels, or its two sizes."""
    return weights.get_value(borrow=True).shape[0 if weights.ndim == 2 else 1] <= 3
