"""A few convolutions with batch norm."""

from ndsb.networks.wiring import Layers, normalised_hidden

SLOPE = 0.1


def fast(stages: list[list[int]], first_filter: int, hidden: int, dropout: float) -> Layers:
    layers: Layers = []
    for stage, widths in enumerate(stages):
        for index, maps in enumerate(widths):
            size, pool = 3 if layers else first_filter, 2 if index + 1 == len(widths) else 1
            layers.append({"name": f"conv{stage}_{index}", "type": "conv", "maps": maps, "size": size, "pool": pool})
            layers.append({"name": f"norm{stage}_{index}", "type": "batch_norm", "activation": SLOPE})
    head = [{"name": "shape", "type": "global_pool"}, *normalised_hidden(hidden, SLOPE, dropout)]
    return [*layers, *head, {"name": "logistic", "type": "logistic"}]
