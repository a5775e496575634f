"""The engine's ops in NumPy's float64, from their textbook definitions and the tensors of a dump.

Each function takes the dump, the layer's or weight's name and its settings, and returns outputs by name.
"""

import numpy as np


def constant(value):
    """As the kernels get it."""
    return float(np.float32(value))


def pair(value):
    return value if isinstance(value, list) else [value, value]


def incoming(dump):
    """The gradient that a backward op starts from, which is the first that it reads."""
    return next(array for name, array in dump.items() if name.endswith("_grad"))


class Windows:
    """For each tap of a window, the slice of the padded image that it reads."""

    def __init__(self, shape, settings):
        self.shape = shape
        self.kernel, stride, self.padding = (pair(settings[key]) for key in ("kernel", "stride", "padding"))
        dilation = pair(settings.get("dilation", 1))
        spans = []
        for axis in range(2):
            reach = shape[axis + 1] + 2 * self.padding[axis] - (self.kernel[axis] - 1) * dilation[axis]
            starts = range(0, self.kernel[axis] * dilation[axis], dilation[axis])
            spans.append([slice(start, start + reach, stride[axis]) for start in starts])
        self.slices = [(slice(None), rows, columns) for rows in spans[0] for columns in spans[1]]

    def pad(self, image, value):
        return np.pad(image, [(0, 0), *((size, size) for size in self.padding), (0, 0)], constant_values=value)

    def gather(self, image, outside=0):
        """[tap, sample, row, column, channel]"""
        padded = self.pad(image, outside)
        return np.stack([padded[part] for part in self.slices])

    def scatter(self, taps):
        padded = self.pad(np.zeros(self.shape), 0)
        for part, values in zip(self.slices, taps):
            padded[part] += values
        (top, left), (rows, columns) = self.padding, self.shape[1:3]
        return padded[:, top : top + rows, left : left + columns]

    def positions(self):
        return self.gather(np.arange(self.shape[1] * self.shape[2]).reshape(1, *self.shape[1:3], 1), -1)


def by_group(array, groups):
    return array.reshape(*array.shape[:-1], groups, -1)


def conv_parts(dump, name, settings):
    x, weight, groups = dump[settings["input"]], dump.get(f"{name}.weight"), settings["groups"]
    windows = Windows(x.shape, settings)
    filters = None if weight is None else weight.reshape(groups, len(weight) // groups, len(windows.slices), -1)
    return windows, by_group(windows.gather(x), groups), filters


def conv_forward(dump, name, settings):
    _, patches, filters = conv_parts(dump, name, settings)
    y = np.einsum("tnhwgi,goti->nhwgo", patches, filters)
    return {name: y.reshape(*y.shape[:3], -1) + dump.get(f"{name}.bias", 0)}


def conv_backward(dump, name, settings):
    windows, patches, filters = conv_parts(dump, name, settings)
    dy = by_group(incoming(dump), settings["groups"])
    weight = np.einsum("tnhwgi,nhwgo->goti", patches, dy)
    outputs = {
        f"{name}.weight.grad": weight.reshape(settings["channels"], *windows.kernel, -1),
        f"{name}.bias.grad": incoming(dump).sum((0, 1, 2)),
    }
    if filters is not None:
        taps = np.einsum("nhwgo,goti->tnhwgi", dy, filters)
        outputs[f"{name}.input_grad"] = windows.scatter(taps.reshape(*taps.shape[:4], -1))
    return outputs


def linear_forward(dump, name, settings):
    return {name: dump[settings["input"]] @ dump[f"{name}.weight"].T + dump.get(f"{name}.bias", 0)}


def linear_backward(dump, name, settings):
    dy = incoming(dump)
    outputs = {f"{name}.weight.grad": dy.T @ dump[settings["input"]], f"{name}.bias.grad": dy.sum(0)}
    if f"{name}.weight" in dump:
        outputs[f"{name}.input_grad"] = dy @ dump[f"{name}.weight"]
    return outputs


def batch_norm_forward(dump, name, settings):
    x = dump[settings["input"]]
    rows = x.reshape(-1, x.shape[-1])
    mean, invstd = rows.mean(0), (rows.var(0) + constant(settings["eps"])) ** -0.5
    outputs = {
        name: (x - mean) * invstd * dump[f"{name}.weight"] + dump[f"{name}.bias"],
        f"{name}.mean": mean,
        f"{name}.invstd": invstd,
    }
    new, old = constant(settings["momentum"]), constant(1 - settings["momentum"])
    for running, value in ((f"{name}.running_mean", mean), (f"{name}.running_var", rows.var(0, ddof=1))):
        outputs[running] = new * value + old * dump.get(f"{running}.before", np.nan)
    return outputs


def batch_norm_backward(dump, name, settings):
    dy = incoming(dump)
    normal, axes = (dump[settings["input"]] - dump[f"{name}.mean"]) * dump[f"{name}.invstd"], tuple(range(dy.ndim - 1))
    return {
        f"{name}.weight.grad": (dy * normal).sum(axes),
        f"{name}.bias.grad": dy.sum(axes),
        f"{name}.input_grad": (dy - dy.mean(axes) - normal * (dy * normal).mean(axes)) * dump[f"{name}.scale"],
    }


def max_pool_forward(dump, name, settings):
    x = dump[settings["input"]]
    windows = Windows(x.shape, settings)
    taps = windows.gather(x, -np.inf)
    positions = np.broadcast_to(windows.positions(), taps.shape)
    return {name: taps.max(0), f"{name}.indices": np.take_along_axis(positions, taps.argmax(0)[None], 0)[0]}


def max_pool_backward(dump, name, settings):
    windows = Windows(dump[f"{name}.input_grad"].shape, settings)
    return {f"{name}.input_grad": windows.scatter(incoming(dump) * (windows.positions() == dump[f"{name}.indices"]))}


def divisor(windows, settings):
    return len(windows.slices) if settings["count_include_pad"] else (windows.positions() >= 0).sum(0)


def avg_pool_forward(dump, name, settings):
    x = dump[settings["input"]]
    windows = Windows(x.shape, settings)
    return {name: windows.gather(x).sum(0) / divisor(windows, settings)}


def avg_pool_backward(dump, name, settings):
    windows = Windows(dump[f"{name}.input_grad"].shape, settings)
    return {f"{name}.input_grad": windows.scatter([incoming(dump) / divisor(windows, settings)] * len(windows.slices))}


def global_avg_pool_backward(dump, name, _settings):
    shape = dump[f"{name}.input_grad"].shape
    return {f"{name}.input_grad": np.broadcast_to(incoming(dump) / (shape[1] * shape[2]), shape)}


def flatten_forward(dump, name, settings):
    x = dump[settings["input"]]
    return {name: np.moveaxis(x, -1, 1).reshape(len(x), -1)}


def flatten_backward(dump, name, _settings):
    shape = np.moveaxis(dump[f"{name}.input_grad"], -1, 1).shape
    return {f"{name}.input_grad": np.moveaxis(incoming(dump).reshape(shape), 1, -1)}


def dropout_forward(dump, name, settings):
    mask = (dump[f"{name}.mask"] != 0) * constant(1 / (1 - settings["p"]))
    return {name: dump[settings["input"]] * mask, f"{name}.mask": mask}


def is_label(dump, scores):
    return np.eye(scores.shape[1])[dump["labels"].astype(int).ravel()]


def cross_entropy_forward(dump, name, _settings):
    scores = next(iter(dump.values()))
    return {name: np.mean(np.logaddexp.reduce(scores, 1) - (scores * is_label(dump, scores)).sum(1))}


def cross_entropy_backward(dump, name, settings):
    scores = next(iter(dump.values()))
    softmax = np.exp(scores - dump["loss.largest"]) / dump["loss.exp_sum"]
    return {f"{name}.input_grad": (softmax - is_label(dump, scores)) / settings["batch_size"]}


def sum_of_inputs(dump, _name, _settings):
    *terms, output = dump
    return {output: sum(dump[term] for term in terms)}


def clip_norm(dump, _name, settings):
    norm = np.sqrt(sum((array**2).sum() for name, array in dump.items() if name.endswith("total_grad")))
    return {"gradient.clip_factor": np.minimum(1, constant(settings["clip_norm"]) / (norm + constant(1e-6)))}


def clipped_gradient(dump, name):
    return dump[f"{name}.total_grad"] * dump.get("gradient.clip_factor", 1)


def sgd(dump, name, settings):
    weight, momentum = dump[f"{name}.before"], constant(settings["momentum"])
    gradient = clipped_gradient(dump, name) + constant(settings["weight_decay"]) * weight
    velocity = momentum * dump.get(f"{name}.momentum.before", 0) + constant(1 - settings["dampening"]) * gradient
    step = gradient + momentum * velocity if settings["nesterov"] else velocity
    return {name: weight - constant(settings["lr"]) * step, f"{name}.momentum": velocity}


def adam(dump, name, settings):
    weight, gradient = dump[f"{name}.before"], clipped_gradient(dump, name)
    lr, decay, (beta1, beta2), updates = (settings[key] for key in ("lr", "weight_decay", "betas", "updates"))
    if settings["type"] == "adamw":
        weight = weight * constant(1 - lr * decay)
    else:
        gradient = gradient + constant(decay) * weight
    mean, square = dump[f"{name}.exp_avg.before"], dump[f"{name}.exp_avg_sq.before"]
    mean = mean + constant(1 - beta1) * (gradient - mean)
    square = constant(beta2) * square + constant(1 - beta2) * gradient**2
    size = np.sqrt(square) / constant(np.sqrt(1 - beta2**updates)) + constant(settings["eps"])
    weight = weight - constant(lr / (1 - beta1**updates)) * mean / size
    return {name: weight, f"{name}.exp_avg": mean, f"{name}.exp_avg_sq": square}


# By op and phase.
OPS = {
    ("conv", "forward"): conv_forward,
    ("conv", "backward"): conv_backward,
    ("linear", "forward"): linear_forward,
    ("linear", "backward"): linear_backward,
    ("batch_norm", "forward"): batch_norm_forward,
    ("batch_norm", "backward"): batch_norm_backward,
    ("relu", "forward"): lambda dump, name, settings: {name: np.maximum(dump[settings["input"]], 0)},
    ("relu", "backward"): lambda dump, name, _: {f"{name}.input_grad": incoming(dump) * (dump[name] > 0)},
    ("max_pool", "forward"): max_pool_forward,
    ("max_pool", "backward"): max_pool_backward,
    ("avg_pool", "forward"): avg_pool_forward,
    ("avg_pool", "backward"): avg_pool_backward,
    ("global_avg_pool", "forward"): lambda dump, name, settings: {
        name: dump[settings["input"]].mean((1, 2), keepdims=True)
    },
    ("global_avg_pool", "backward"): global_avg_pool_backward,
    ("flatten", "forward"): flatten_forward,
    ("flatten", "backward"): flatten_backward,
    ("dropout", "forward"): dropout_forward,
    ("dropout", "backward"): lambda dump, name, _: {f"{name}.input_grad": incoming(dump) * dump[f"{name}.mask"]},
    ("add", "forward"): sum_of_inputs,
    ("accumulate", "backward"): sum_of_inputs,
    ("cross_entropy", "forward"): cross_entropy_forward,
    ("cross_entropy", "backward"): cross_entropy_backward,
    ("sum_shards", "reduce"): sum_of_inputs,
    ("clip_norm", "optimizer"): clip_norm,
    ("sgd", "optimizer"): sgd,
    ("adam", "optimizer"): adam,
    ("adamw", "optimizer"): adam,
}
