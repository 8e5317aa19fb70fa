"""Seeded random ONNX graphs, each with a few feeds of different shapes.

A size is an array with an element for each feed, so every operator is made to suit all the feeds at once.
"""

import random
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto, helper, numpy_helper

FEEDS = 4
LARGEST_RANK = 5
MOST_ELEMENTS = 30_000


@dataclass
class Value:
    name: str
    # [rank, FEEDS]
    shape: np.ndarray

    @property
    def rank(self):
        return len(self.shape)


class Unsuitable(Exception):
    """The operator that was drawn does not suit its operand."""


def require(condition):
    if not condition:
        raise Unsuitable


def sizes(*dimensions):
    return np.array([np.broadcast_to(size, FEEDS) for size in dimensions], np.int64).reshape(-1, FEEDS)


def is_fixed(shape):
    return bool((shape == shape[..., :1]).all())


def resized(shape, axis, size):
    result = shape.copy()
    result[axis] = size
    return result


class Builder:
    """Names, inputs, weights and nodes."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.inputs, self.weights, self.nodes, self.values = [], [], [], []
        self.feeds = [{} for _ in range(FEEDS)]
        self.count = 0
        choices = self.random.choice([[0, 1, 2, 3, 5], [1, 2, 3, 4, 7], [1, 2, 6, 9, 17]])
        self.symbols = [self.numbers.choice(choices, FEEDS) for _ in range(self.random.choice([0, 1, 2, 2, 3]))]

    def chance(self, probability):
        return self.random.random() < probability

    def name(self):
        self.count += 1
        return f"t{self.count}"

    def node(self, kind, *inputs, **attributes):
        names = [each.name if isinstance(each, Value) else each for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [self.name()], **attributes))
        return self.nodes[-1].output[0]

    def value(self, shape, kind, *inputs, **attributes):
        """A float tensor that later operators may read."""
        require(len(shape) <= LARGEST_RANK and np.maximum(shape, 1).prod(0).max() <= MOST_ELEMENTS)
        self.values.append(Value(self.node(kind, *inputs, **attributes), shape))
        return self.values[-1]

    def constant(self, values, dtype=np.int64):
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), self.name()))
        return self.weights[-1].name

    def fed(self, arrays, loose=0.1):
        """A new input. Equal sizes usually share a name, and fixed ones usually have none."""
        name = self.name()
        declared = []
        for size in sizes(*zip(*(array.shape for array in arrays), strict=True)):
            shared = int(size[0]) if is_fixed(size) else "n" + "_".join(map(str, size))
            declared.append(None if self.chance(loose) else shared)
        self.inputs.append(
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(arrays[0].dtype), declared)
        )
        for feed, array in zip(self.feeds, arrays, strict=True):
            feed[name] = array
        return name

    def noise(self, shape, scale):
        return np.asarray(self.numbers.uniform(-scale, scale, shape), np.float32)

    def fresh(self, shape, scale=1.0, constant=0.5):
        require(np.maximum(shape, 1).prod(0).max() <= MOST_ELEMENTS)
        if is_fixed(shape) and self.chance(constant):
            return Value(self.constant(self.noise(shape[:, 0], scale), np.float32), shape)
        return Value(self.fed([self.noise(each, scale) for each in shape.T]), shape)

    def shaped(self, shape, scale=1.0):
        """A tensor of that shape: one that exists, if possible."""
        known = [value for value in self.values if np.array_equal(value.shape, shape)]
        return self.random.choice(known) if known and self.chance(0.8) else self.fresh(shape, scale, 0.7)

    def masks(self, shape):
        return [np.asarray(self.numbers.random(each) < 0.6) for each in shape.T]

    def size(self):
        if self.symbols and self.chance(0.4):
            return self.random.choice(self.symbols)
        return np.full(FEEDS, self.random.choice([1, 2, 2, 3, 3, 4, 4, 5, 6, 8, 8, 16, 24, 33]))

    def axis(self, x):
        require(x.rank > 0)
        return self.random.randrange(-x.rank, x.rank)

    def size_of(self, x, axis):
        return self.node("Gather", self.node("Shape", x), self.constant([axis]))

    def joined(self, parts):
        parts = [self.constant([part]) if isinstance(part, int) else part for part in parts]
        return self.node("Concat", *parts, axis=0) if parts else self.constant([])

    def broadcastable(self, shape):
        """A shape that broadcasts to `shape`, for some axes only in some feeds."""
        shape = shape[self.random.choice([0, 0, self.random.randint(0, len(shape))]) :].copy()
        for size in shape:
            if self.chance(0.3):
                size[self.numbers.random(FEEDS) < self.random.choice([0.5, 1, 1])] = 1
        return shape


class Generator(Builder):
    """Each method in OPERATORS applies a random operator of its kind to `x`."""

    def unary(self, x):
        kind = self.random.choice(["Relu", "Tanh", "Neg", "Abs", "Sigmoid", "Erf", "Identity", "Softsign", "Cast"])
        if kind == "Cast":
            # ONNX Runtime drops a bare pair of casts, and then misses their result inside an If.
            return self.value(
                x.shape, kind, self.node("Neg", self.node(kind, x, to=TensorProto.DOUBLE)), to=TensorProto.FLOAT
            )
        return self.value(x.shape, kind, x)

    def binary(self, x):
        operands = [x, self.shaped(self.broadcastable(x.shape))]
        self.random.shuffle(operands)
        kind = self.random.choice(["Add", "Add", "Sub", "Mul", "Mul", "Max", "Min", "Where", "Greater"])
        if kind == "Where":
            return self.value(x.shape, kind, self.fed(self.masks(self.broadcastable(x.shape))), *operands)
        if kind == "Greater":
            return self.value(x.shape, "Where", self.node(kind, *operands), *operands)
        return self.value(x.shape, kind, *operands)

    def scale(self, x):
        factor = self.constant(self.random.choice([0.5, 1, 2, -0.75]), np.float32)
        return self.value(x.shape, self.random.choice(["Mul", "Div"]), x, factor)

    def expand(self, x):
        shape = sizes(
            *[self.size() for _ in range(self.random.randint(0, 1))],
            *[self.size() if (size == 1).all() else size for size in x.shape],
        )
        return self.value(shape, "Expand", x, self.node("Shape", self.fresh(shape)))

    def transpose(self, x, order=None):
        require(x.rank > 1)
        order = order or self.random.sample(range(x.rank), x.rank)
        return self.value(x.shape[order], "Transpose", x, perm=order)

    def reshape(self, x):
        """Splits sizes into factors, may shuffle them, and joins some neighbours."""
        factors = []
        for axis, size in enumerate(x.shape):
            name = self.size_of(x, axis)
            divisor = self.random.choice([1, 2, 2, 3, 4])
            if divisor > 1 and (size % divisor == 0).all():
                factors += [(size // divisor, self.node("Div", name, self.constant([divisor])))]
                size, name = divisor, self.constant([divisor])
            factors += [(size, name)]
        if self.chance(0.2):
            factors.insert(self.random.randint(0, len(factors)), (1, self.constant([1])))
        if self.chance(0.25):
            self.random.shuffle(factors)
        groups = factors[:1]
        for size, name in factors[1:]:
            if self.chance(0.4):
                groups[-1] = (groups[-1][0] * size, self.node("Mul", groups[-1][1], name))
            else:
                groups.append((size, name))
        shape = sizes(*[size for size, _ in groups])
        names = [name for _, name in groups]
        if names and (shape > 0).all() and self.chance(0.4):
            names[self.random.randrange(len(names))] = -1
        return self.value(shape, "Reshape", x, self.joined(names), allowzero=int(-1 not in names))

    def slice(self, x):
        axis, step = self.axis(x), self.random.choice([1, 1, 1, 2, 3, -1, -2])
        require(step > 0 or (x.shape[axis] > 0).all())
        first, last = (0, 2**62) if step > 0 else (-1, -(2**62))
        starts = np.full(FEEDS, self.random.choice([first, first, 1, 2, -1]))
        end = self.random.choice([last, last, -1, 1, 3] if step > 0 else [last, last, 0])
        start = self.constant(starts[:1])
        if self.chance(0.1):
            starts = self.numbers.integers(0, 3, FEEDS)
            start = self.fed(list(starts[:, None]), loose=0)
        size = [len(range(total)[begin:end:step]) for total, begin in zip(x.shape[axis], starts, strict=True)]
        require(any(size) or self.chance(0.1))
        operands = [self.constant([each]) for each in (end, axis, step)]
        return self.value(resized(x.shape, axis, size), "Slice", x, start, *operands)

    def concat(self, x):
        axis = self.axis(x)
        pieces = [x]
        for _ in range(self.random.randint(1, 2)):
            pieces.append(self.shaped(x.shape if self.chance(0.6) else resized(x.shape, axis, self.size())))
        self.random.shuffle(pieces)
        shape = resized(x.shape, axis, sum(piece.shape[axis] for piece in pieces))
        return self.value(shape, "Concat", *pieces, axis=axis)

    def gather(self, x):
        axis = self.axis(x) % x.rank
        limits = x.shape[axis]
        require((limits > 0).all())
        shape = sizes(*[self.size() for _ in range(self.random.randint(0, 2))])
        if self.chance(0.3):
            count = self.node("Squeeze", self.size_of(x, axis))
            steps = self.node("Range", self.constant(0), count, self.constant(1))
            moved = self.node(
                self.random.choice(["Add", "Mul", "Div"]), steps, self.constant(self.random.randint(1, 3))
            )
            shape, indices = sizes(limits), self.node("Mod", moved, count)
        elif is_fixed(shape) and self.chance(0.6):
            indices = self.constant(self.numbers.integers(-limits.min(), limits.min(), shape[:, 0]))
        else:
            indices = self.fed([self.numbers.integers(-n, n, each) for n, each in zip(limits, shape.T, strict=True)])
        return self.value(sizes(*x.shape[:axis], *shape, *x.shape[axis + 1 :]), "Gather", x, indices, axis=axis)

    def pad(self, x):
        require(x.rank > 0)
        mode = self.random.choice(["constant", "constant", "edge", "reflect"])
        require((x.shape > 0).all())
        most = [2 if mode != "reflect" else min(2, size.min() - 1) for size in x.shape]
        pads = np.array([[self.random.choice([0, self.random.randint(0, each)]) for each in most] for _ in range(2)])
        operands = self.constant(pads.ravel()), self.constant(0.5, np.float32)
        return self.value(x.shape + pads.sum(0)[:, None], "Pad", x, *operands, mode=mode)

    def tile(self, x):
        require(x.rank > 0)
        repeats = self.numbers.choice([1, 1, 2, 3], x.rank)
        return self.value(x.shape * repeats[:, None], "Tile", x, self.constant(repeats))

    def reduce(self, x, keep=None):
        axes = sorted({self.axis(x) % x.rank for _ in range(self.random.randint(1, 3))})
        keep = keep or self.chance(0.6)
        shape = resized(x.shape, axes, 1) if keep else np.delete(x.shape, axes, 0)
        kind = self.random.choice(["Sum", "Mean", "Mean", "Max", "Min", "L2"]) if (x.shape[axes] > 0).all() else "Sum"
        return self.value(shape, "Reduce" + kind, x, self.constant(axes), keepdims=int(keep))

    def center(self, x):
        return self.value(x.shape, "Sub", self.shaped(x.shape), self.reduce(x, keep=True))

    def softmax(self, x):
        return self.value(x.shape, self.random.choice(["Softmax", "Softmax", "LogSoftmax"]), x, axis=self.axis(x))

    def norm(self, x):
        axis = self.axis(x)
        require((x.shape > 0).all())
        if self.chance(0.4):
            gains = [self.fresh(x.shape[axis:]) for _ in range(self.random.randint(1, 2))]
            return self.value(x.shape, "LayerNormalization", x, *gains, axis=axis, epsilon=0.1)

        def mean(value):
            axes = [axis if self.chance(0.9) else self.axis(x)]
            return self.value(resized(x.shape, axes, 1), "ReduceMean", value, self.constant(axes))

        centered = self.value(x.shape, "Sub", x, mean(x)) if self.chance(0.6) else x
        variance = mean(self.value(x.shape, "Mul", centered, centered))
        deviation = self.value(variance.shape, "Sqrt", self.node("Add", variance, self.constant(0.1, np.float32)))
        return self.value(x.shape, "Div", centered, deviation)

    def product(self, a, b):
        """`b` has no more axes than `a`."""
        return self.value(resized(a.shape, -1, b.shape[-1]), "MatMul", a, b)

    def matmul(self, x):
        require(x.rank > 0)
        scale = max(x.shape[-1].max(), 1) ** -0.5
        if x.rank > 1 and self.chance(0.2):
            left = self.shaped(sizes(self.size(), x.shape[-2]), max(x.shape[-2].max(), 1) ** -0.5)
            return self.value(resized(x.shape, -2, left.shape[0]), "MatMul", left, x)
        if x.rank > 1 and self.chance(0.2):
            return self.product(x, self.swapped(self.shaped(x.shape, scale)))
        batch = self.broadcastable(x.shape[:-2]) if self.chance(0.4) else []
        return self.product(x, self.shaped(sizes(*batch, x.shape[-1], self.size()), scale))

    def swapped(self, x):
        return self.transpose(x, [*range(x.rank - 2), x.rank - 1, x.rank - 2])

    def linear(self, x, width):
        require(x.rank > 0 and is_fixed(x.shape[-1]) and x.shape[-1, 0] > 0)
        y = self.product(x, self.fresh(sizes(x.shape[-1], width), x.shape[-1, 0] ** -0.5, constant=1))
        bias = sizes(width) if self.chance(0.8) else self.broadcastable(y.shape)
        return self.value(y.shape, "Add", y, self.fresh(bias, constant=1)) if self.chance(0.7) else y

    def siblings(self, x):
        width = self.random.choice([8, 16, 6])
        first, *others = (self.linear(x, width) for _ in range(self.random.randint(2, 4)))
        for other in others:
            first = self.value(first.shape, self.random.choice(["Add", "Mul"]), first, other)
        return first

    def residual(self, x):
        require(x.rank > 0)
        width = self.random.choice([4, 8, 24])
        hidden = self.value(
            resized(x.shape, -1, width), "Mul", self.unary(self.linear(x, width)), self.linear(x, width)
        )
        return self.value(x.shape, "Add", x, self.linear(hidden, x.shape[-1]))

    def rotate(self, x, half, cos, sin):
        """A rotary embedding."""
        last = self.constant([-1])
        first, second = (self.node("Slice", x, self.constant([n]), self.constant([n + half]), last) for n in (0, half))
        turned = self.node("Concat", self.node("Neg", second), first, axis=-1)
        return self.value(x.shape, "Add", self.node("Mul", x, cos), self.node("Mul", turned, sin))

    def attention(self, x):
        require(x.rank > 1 and (x.shape > 0).all())
        if x.rank == 3 and self.chance(0.7):
            heads, depth = self.random.choice([(1, 8), (2, 4), (2, 8), (3, 16), (2, 5)])
            shape, split = sizes(*x.shape[:2], heads, depth), self.constant([0, 0, heads, depth])
            parts = [self.value(shape, "Reshape", self.linear(x, heads * depth), split) for _ in range(3)]
            q, k, v = (self.transpose(part, [0, 2, 1, 3]) for part in parts)
            if depth % 2 == 0 and self.chance(0.5):
                tables = [self.fresh(self.broadcastable(resized(q.shape, 1, 1))) for _ in range(2)]
                q, k = (self.rotate(part, depth // 2, *tables) for part in (q, k))
        else:
            keys = x.shape if self.chance(0.5) else resized(x.shape, -2, np.maximum(self.size(), 1))
            keys = resized(keys, 0, 1) if x.rank > 2 and self.chance(0.2) else keys
            q, k = x, self.shaped(keys)
            v = self.shaped(keys if self.chance(0.6) else resized(keys, -1, self.size()))
        # Few other readers, since they keep the pattern from being recognised.
        known = len(self.values)
        scores = self.product(self.scale(q) if self.chance(0.3) else q, self.swapped(k))
        for change in self.random.choices([self.scale, self.binary, self.add_mask], k=2):
            scores = change(scores) if self.chance(0.6) else scores
        weights = self.value(scores.shape, "Softmax", self.pick_mask(scores) if self.chance(0.3) else scores)
        del self.values[known : len(self.values) - self.chance(0.1)]
        return self.product(weights, v)

    def key_masks(self, scores):
        masks = self.masks(sizes(*self.broadcastable(scores.shape[:-1]), scores.shape[-1]))
        for mask in masks:
            mask[..., self.random.randrange(mask.shape[-1])] = True
        return masks

    def add_mask(self, scores):
        biases = [np.where(mask, 0, -100).astype(np.float32) for mask in self.key_masks(scores)]
        return self.value(scores.shape, "Add", scores, self.fed(biases))

    def pick_mask(self, scores):
        hidden = self.constant(self.random.choice([-np.inf, np.finfo(np.float32).min, -2]), np.float32)
        return self.node("Where", self.fed(self.key_masks(scores)), scores, hidden)

    def window(self, x):
        require(3 <= x.rank <= 5 and (x.shape[1:] > 0).all())
        count = x.rank - 2
        kernel, strides = self.numbers.integers(1, 4, count), self.numbers.choice([1, 1, 2], count)
        pads = self.numbers.integers(0, kernel, (2, count)) * self.chance(0.7)
        convolves = is_fixed(x.shape[1]) and self.chance(0.7)
        dilations = self.numbers.choice([1, 1, 1, 1 + convolves], count)
        room = x.shape[2:] + (pads.sum(0) - (kernel - 1) * dilations - 1)[:, None]
        require((room >= 0).all())
        positions = room // strides[:, None] + 1
        geometry = {"kernel_shape": kernel.tolist(), "strides": strides.tolist(), "pads": pads.ravel().tolist()}
        if not convolves:
            kind = self.random.choice(["MaxPool", "AveragePool"])
            return self.value(sizes(*x.shape[:2], *positions), kind, x, **geometry)
        channels = int(x.shape[1, 0])
        groups = self.random.choice([1, 1, 1, channels, 2 - channels % 2])
        shape = sizes(groups * self.random.choice([1, 2, 3, 8]), channels // groups, *kernel)
        weights = [self.fresh(shape, shape[1:, 0].prod() ** -0.5, constant=0.9), self.fresh(shape[:1], constant=0.9)]
        geometry |= {"group": groups, "dilations": dilations.tolist()}
        operands = weights[: self.random.randint(1, 2)]
        return self.value(sizes(x.shape[0], shape[0], *positions), "Conv", x, *operands, **geometry)

    def pick(self, x):
        """Keeps the slices that a mask marks."""
        axis = self.axis(x)
        masks = self.masks(sizes(x.shape[axis]))
        indices = self.node("Squeeze", self.node("NonZero", self.fed(masks)), self.constant([0]))
        return self.value(resized(x.shape, axis, [mask.sum() for mask in masks]), "Gather", x, indices, axis=axis)

    def branch(self, x):
        if x.rank > 0 and self.chance(0.4):
            axis = self.axis(x)
            taken, condition = x.shape[axis] > 2, self.node("Greater", self.size_of(x, axis), self.constant([2]))
        else:
            masks = self.masks(sizes())
            taken, condition = np.array(masks), self.fed(masks)
        graphs, shapes = {}, []
        for side in ("then_branch", "else_branch"):
            outer = self.nodes, self.values
            self.nodes, self.values = [], [*self.values, x]
            self.grow(self.random.randint(0, 3))
            result = [value for value in self.values if value.rank == x.rank][-1]
            graphs[side] = helper.make_graph(self.nodes, side, [], [])
            graphs[side].node.append(helper.make_node("Identity", [result.name], [self.name()]))
            graphs[side].output.add(name=graphs[side].node[-1].output[0])
            shapes.append(result.shape)
            self.nodes, self.values = outer
        return self.value(np.where(taken, *shapes), "If", condition, **graphs)

    OPERATORS = {
        unary: 5, binary: 10, scale: 1, expand: 2, transpose: 6, reshape: 6, slice: 5, concat: 3, gather: 3, pad: 2,
        tile: 1, reduce: 4, center: 2, softmax: 2, norm: 3, matmul: 5, siblings: 2, residual: 3, attention: 4,
        window: 5, pick: 1, branch: 1,
    }  # fmt: skip

    def grow(self, count):
        while count > 0:
            x = self.values[-1] if self.chance(0.7) else self.random.choice(self.values)
            (operator,) = self.random.choices(list(self.OPERATORS), list(self.OPERATORS.values()))
            before = len(self.nodes), len(self.values)
            try:
                operator(self, x)
                count -= 1
            except Unsuitable:
                del self.nodes[before[0] :], self.values[before[1] :]

    def model(self):
        while not self.values:
            shape = sizes(*[self.size() for _ in range(self.random.choice([1, 2, 2, 3, 3, 3, 4, 4]))])
            if np.maximum(shape, 1).prod(0).max() <= MOST_ELEMENTS // 10:
                self.values.append(self.fresh(shape, constant=0.15))
        self.grow(self.random.randint(2, 14))
        # Some outputs are inputs, weights, or read by other nodes; the last is sometimes there twice.
        outputs = [self.values[-1], *self.random.choices(self.values, k=self.random.choice([0, 0, 1, 2, 4]))]
        declared = [helper.make_tensor_value_info(value.name, TensorProto.FLOAT, None) for value in outputs]
        graph = helper.make_graph(self.nodes, "random", self.inputs, declared, self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)


def generate(seed):
    """A model and its feeds."""
    generator = Generator(seed)
    return generator.model(), generator.feeds
