"""The compiled `train` function: one batch's cost, its gradients and the updates."""

from typing import Any

import numpy as np
import pytensor
import pytensor.tensor as pt

from ndsb import updates as rules
from ndsb.networks.building import Network
from ndsb.ops.backends import choose, compile_graph
from ndsb.ops.likelihood import NegativeLogLikelihood
from ndsb.recipes import Recipe


def compile_train(network: Network, recipe: Recipe) -> tuple[Any, dict[str, Any]]:
    """`train(images, sizes, seed, y, eta, C)`, which returns the loss, and every variable of its state.

    With teachers, their softened probabilities follow `y`.
    """
    y, eta, C = pt.fmatrix("y"), pt.fscalar("eta"), pt.fscalar("C")
    logits, params = network.training_logits, network.params

    loss = NegativeLogLikelihood(soft=True)(logits, y)
    cost, targets = loss, [y]
    if recipe.teachers:
        targets.append(pt.fmatrix("soft"))
        cost = _distillation_cost(recipe, loss, logits, targets[1])
    if recipe.l2:
        l2_norm = sum(pt.sum(param**2) for param in params)
        cost = cost + C * l2_norm
    grads = pytensor.grad(cost, params, disconnected_inputs="ignore")

    updates = _optimise(recipe, network, grads, eta) + network.state_updates
    inputs = [network.inputs.images, network.inputs.sizes, network.inputs.seed, *targets, eta, C]
    state = network.variables | {variable.name: variable for variable, _ in updates}
    train = compile_graph(inputs, loss, recipe.backend, updates, recipe.reduced_precision)
    # PyTensor's check of the inputs would fetch the images back from the device.
    train.trust_input = choose(recipe.backend) == "jax"
    return train, state


def _distillation_cost(recipe: Recipe, loss: Any, logits: Any, soft: Any) -> Any:
    """Hinton et al. (2015). The square keeps the size of the gradient the same at any temperature."""
    weight, temperature = recipe.teacher_weight, recipe.teacher_temperature
    imitation = NegativeLogLikelihood(soft=True)(logits / np.float32(temperature), soft)
    return np.float32(1 - weight) * loss + np.float32(weight * temperature**2) * imitation


def _optimise(recipe: Recipe, network: Network, grads: Any, eta: Any) -> rules.Updates:
    params, last = network.params, network.last_params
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
