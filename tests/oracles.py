"""Naive NumPy, in float64 and in Theano's layout, that shares nothing with the package."""

import numpy as np

ACTIVATIONS = {
    "none": (lambda x: x, np.ones_like),
    "relu": (lambda x: np.maximum(x, 0), lambda x: 1.0 * (x > 0)),
    "leaky": (lambda x: np.maximum(x, 0.1 * x), lambda x: np.where(x > 0, 1, 0.1)),
    "tanh": (np.tanh, lambda x: 1 - np.tanh(x) ** 2),
    "sigmoid": (lambda x: (1 + np.tanh(x / 2)) / 2, lambda x: (1 - np.tanh(x / 2) ** 2) / 4),
}


def windows(x, size, stride):
    """For each place in a window, its index and the view of `x` that it covers."""
    counts = [(side - k) // step + 1 for side, k, step in zip(x.shape[2:], size, stride, strict=True)]
    for i, j in np.ndindex(*size):
        yield (i, j), x[:, :, i :: stride[0], j :: stride[1]][:, :, : counts[0], : counts[1]]


def pad(x, padding, value=0.0):
    return np.pad(x.astype(float), [(0, 0), (0, 0), *((p, p) for p in padding)], constant_values=value)


def unpad(x, padding):
    return x[:, :, padding[0] : x.shape[2] - padding[0], padding[1] : x.shape[3] - padding[1]]


def convolve(x, w, padding=(0, 0), stride=1):
    taps = windows(pad(x, padding), w.shape[2:], (stride, stride))
    return sum(np.einsum("nchw,oc->nohw", view, w[:, :, -1 - i, -1 - j], optimize=True) for (i, j), view in taps)


def as_plain(w, groups=1, dilation=1):
    """Filters with groups and dilation, as plain ones that are zero elsewhere."""
    maps, seen, *taps = w.shape
    plain = np.zeros((maps, seen * groups, *((size - 1) * dilation + 1 for size in taps)))
    for index in range(maps):
        first = index // (maps // groups) * seen
        plain[index, first : first + seen, ::dilation, ::dilation] = w[index]
    return plain


def convolve_gradients(x, w, dy, padding, stride):
    padded, size, steps = pad(x, padding), w.shape[2:], (stride, stride)
    dx, dw = np.zeros_like(padded), np.zeros(w.shape)
    for ((i, j), view), (_, d_view) in zip(windows(padded, size, steps), windows(dx, size, steps), strict=True):
        dw[:, :, -1 - i, -1 - j] = np.einsum("nchw,nohw->oc", view, dy, optimize=True)
        d_view += np.einsum("nohw,oc->nchw", dy, w[:, :, -1 - i, -1 - j], optimize=True)
    return unpad(dx, padding), dw


def pool(x, size, stride=None, padding=(0, 0), mean=False):
    stack = [view for _, view in windows(pad(x, padding, np.nan), size, stride or size)]
    return (np.nanmean if mean else np.nanmax)(stack, axis=0)


def pool_gradient(x, dy, size, stride=None, padding=(0, 0), mean=False):
    """`argmax` takes the first of equal maxima."""
    padded = pad(x, padding, np.nan)
    stack, dx = np.array([view for _, view in windows(padded, size, stride or size)]), np.zeros_like(padded)
    for place, (_, view) in enumerate(windows(dx, size, stride or size)):
        view += dy / np.isfinite(stack).sum(axis=0) if mean else dy * (np.nanargmax(stack, axis=0) == place)
    return unpad(dx, padding)


def conv_pool(x, w, b, dy, padding=(0, 0), stride=1, poolsize=(2, 2), activation="tanh"):
    """The layer's output, and the gradients of x, w and b. `dy` is a function of the output's shape."""
    function, derivative = ACTIVATIONS[activation]
    sums = convolve(x, w, padding, stride)
    linear = pool(sums, poolsize) + b[:, None, None]
    d_linear = dy(linear.shape) * derivative(linear)
    d_sums = pool_gradient(sums, d_linear, poolsize)
    return function(linear), *convolve_gradients(x, w, d_sums, padding, stride), d_linear.sum(axis=(0, 2, 3))


def assert_close(ours, expected, tolerance):
    """To within `tolerance` of the largest expected value."""
    assert np.shape(ours) == np.shape(expected)
    np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerance * np.abs(expected).max(initial=1e-3))
