"""Three steps of each update rule against its equations in NumPy."""

import functools

import numpy as np
import pytensor
import pytest
from oracles import assert_close

from ndsb import updates
from ndsb.ops.elementwise import Arithmetic

# The first is large enough for the vectorised kernel, and no multiple of a vector's width.
SHAPES = [(181, 183), (5, 2, 3, 3)]


def momentum(p, g, t, state):
    state["delta"] = np.clip(0.9 * state.get("delta", 0) - 0.04 * g, -0.05, 0.05)
    return p + state["delta"]


def nesterov(p, g, t, state):
    state["velocity"] = 0.9 * state.get("velocity", 0) + g
    return p - 0.04 * (g + 0.9 * state["velocity"])


def adamw(p, g, t, state):
    state["m"], state["v"] = 0.9 * state.get("m", 0) + 0.1 * g, 0.999 * state.get("v", 0) + 0.001 * g**2
    return p * (1 - 0.04 * 0.1) - 0.04 * state["m"] / (1 - 0.9**t) / (np.sqrt(state["v"] / (1 - 0.999**t)) + 1e-8)


def muon(p, g, t, state):
    state["velocity"] = 0.9 * state.get("velocity", 0) + g
    u, s, vt = np.linalg.svd((g + 0.9 * state["velocity"]).reshape(len(p), -1), full_matrices=False)
    s /= np.linalg.norm(s)
    for _ in range(4):
        s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
    widening = np.sqrt(183 / 181) if p.ndim == 2 else 1
    return p * (1 - 0.04 * 0.1) - 0.04 * widening * (u * s @ vt).reshape(p.shape)


RULES = {
    momentum: functools.partial(updates.momentum, eta=0.04, rho=0.9, clip=0.05),
    nesterov: functools.partial(updates.nesterov, eta=0.04, rho=0.9),
    adamw: functools.partial(updates.adamw, eta=0.04, weight_decay=0.1),
    muon: functools.partial(updates.muon, eta=0.04, rho=0.9, weight_decay=0.1),
}


@pytest.mark.parametrize("oracle", RULES)
def test_a_rule_and_its_running_average_follow_their_equations_in_float32(oracle, mode):
    rng = np.random.default_rng(0)
    values = [rng.standard_normal(shape).astype("float32") / 10 for shape in SHAPES]
    params = [pytensor.shared(value, shape=value.shape) for value in values]
    grads = [param.type() for param in params]
    steps = RULES[oracle](params, grads)
    averaging = updates.averaged(params, steps, decay=0.75)
    step = pytensor.function(grads, [], updates=steps + averaging, mode=mode)

    averages, states = list(values), [{}, {}]
    for t in (1, 2, 3):
        step(*(given := [rng.standard_normal(shape).astype("float32") for shape in SHAPES]))
        values = [oracle(p, g.astype(float), t, state) for p, g, state in zip(values, given, states, strict=True)]
        averages = [0.75 * old + 0.25 * new for old, new in zip(averages, values, strict=True)]

    for variable, expected in zip([*params, *dict(averaging)], [*values, *averages], strict=True):
        assert_close(variable.get_value(), expected, 1e-4)
    assert mode == "JAX" or any(isinstance(node.op, Arithmetic) for node in step.maker.fgraph.toposort())
    assert {variable.type.dtype for variable in step.maker.fgraph.variables} <= {"float32", "int64", "int8"}
