// The graph of primitives that passes rewrite. Nodes are immutable, and stand in an order in which they can run.
#pragma once

#include <functional>
#include <variant>

#include "ir/scalar.h"
#include "symbolic/shape.h"

namespace tenon::ir {

using sym::Dims;
using sym::Expr;

struct Graph;
struct Node;

/// A tensor: the node that computes it.
using Value = const Node*;

/// The graph's input at that position.
struct Input {
  size_t index;
  bool operator==(const Input&) const = default;
};

struct Constant {
  Tensor tensor;
  bool operator==(const Constant& other) const;
};

/// Each element is a formula of its position and the symbols, converted to the node's type. It also holds the small
/// integer tensors from which shapes are computed.
struct Iota {
  Expr formula;
  bool operator==(const Iota&) const = default;
};

/// A scalar operation on inputs that all have the node's shape.
struct Map {
  ScalarOp op;
  bool operator==(const Map&) const = default;
};

/// Each element is the input's element at `position`, which is always in range.
struct View {
  Dims position;
  bool operator==(const View&) const = default;
};

struct Concat {
  size_t axis;
  bool operator==(const Concat&) const = default;
};

/// Inputs: the data, then for each of its axes an int64 tensor of the node's shape that holds positions along it.
/// A position out of range is clamped, and reported when the context synchronizes.
struct Gather {
  bool operator==(const Gather&) const = default;
};

/// Reduces the axes, which are sorted, to size one, by Add, Mul, Min or Max.
struct Reduce {
  ScalarOp op;
  std::vector<size_t> axes;
  bool operator==(const Reduce&) const = default;
};

/// From bool [n] to int64 [n + 1]: how many elements are true, then their positions. The rest is undefined.
struct Compact {
  bool operator==(const Compact&) const = default;
};

/// From int64 rows [n], updates [n, width] and data [rows, width] to the data with each update in its row: in place of
/// what is there, or combined with it by Add, Mul, Min or Max. Only numbers of 32 or 64 bits are combined. A row out of
/// range is skipped, and reported when the context synchronizes.
struct Scatter {
  std::optional<ScalarOp> op;
  bool operator==(const Scatter&) const = default;
};

/// The running totals along the middle axis of [outer, length, inner], of numbers of 32 or 64 bits.
struct Scan {
  enum class Kind : uint8_t { Sum, Product, LogSumExp };
  Kind kind;
  /// The function of scalar_math.h that combines two totals.
  std::string_view function() const;
  bool operator==(const Scan&) const = default;
};

/// From [rows, length] to the int64 positions that put each row in order. It is stable, and NaN is the largest value.
/// It takes no 16-bit floats.
struct Sort {
  bool descending = false;
  bool operator==(const Sort&) const = default;
};

/// From [..., M, K] and [..., N, K], with equal leading dimensions, to [..., M, N]. Like Conv and Attention, it
/// accumulates 16-bit floats in FP32, and its result may be FP32 too.
struct MatMul {
  bool operator==(const MatMul&) const = default;
};

/// Channels last: from [batch, spatial..., C] and [filters, kernel..., C / groups] to [batch, spatial..., filters].
/// Whatever the window covers outside the input is zero.
struct Conv {
  Shape strides;
  Shape dilations;
  Dims padsBefore;
  int64_t groups = 1;
  bool operator==(const Conv&) const = default;
};

/// softmax(scale * q k + bias) v, from q [batch, queries, heads, depth], k [batch, keys, heads, depth] and
/// v [batch, keys, heads, valueDepth] to [batch, queries, heads, valueDepth].
struct Attention {
  float scale = 1;
  /// The next input is an FP32 bias of shape [batch, heads, queries, keys].
  bool biased = false;
  /// The last input holds int32 [segments + 1] rising offsets: a token attends only within its segment. Queries and
  /// keys are then equally many, and a token in no segment gets zeros.
  bool segmented = false;
  /// Query i attends only to keys 0 to i.
  bool causal = false;
  /// A query whose scores are all minus infinity gets zeros, rather than NaN.
  bool zeroMaskedRows = false;
  bool operator==(const Attention&) const = default;
};

/// Normalizes over the axes, which are sorted, with no scale or shift after it.
struct Norm {
  enum class Kind : uint8_t { Layer, RootMeanSquare, Softmax };
  Kind kind;
  std::vector<size_t> axes;
  double epsilon = 0;
  bool operator==(const Norm&) const = default;
};

/// Refuses to run unless the condition is 1. The message has "{}" for each of the details.
struct Check {
  Expr condition;
  std::string message;
  std::vector<Dims> details;
  bool operator==(const Check&) const = default;
};

/// Gives each symbol the value of one element of its int64 input.
struct Bind {
  Dims symbols;
  bool operator==(const Bind&) const = default;
};

/// Runs one of two graphs, whose inputs are the node's, and whose outputs become its Results.
struct If {
  Expr condition;
  std::shared_ptr<const Graph> whenTrue;
  std::shared_ptr<const Graph> whenFalse;
  /// The shape of each result. A dimension on which the branches differ is a symbol that this node binds.
  std::vector<Dims> shapes;
  bool operator==(const If&) const = default;
};

/// Runs a graph again and again. Its inputs are the node's, except that the first `carried` outputs of an iteration
/// replace the first inputs of the next. A dimension on which they differ is a symbol that this node binds.
///
/// The Results are the last carried values, and then for each other output a matrix with a row for each iteration.
struct Loop {
  /// The most iterations.
  Expr limit;
  /// After an iteration: whether another may follow.
  Expr proceeds;
  /// How many there were: the limit if `proceeds` is 1, and otherwise a symbol that this node binds.
  Expr count;
  size_t carried;
  std::shared_ptr<const Graph> body;
  bool operator==(const Loop&) const = default;
};

/// The length of a Loop's rows for an output of that shape, which keeps each row aligned for vector stores.
inline Expr rowLength(const Dims& shape) { return sym::ceilDiv(sym::product(shape), 16) * 16; }

/// One output of the If or Loop that is its input.
struct Result {
  size_t index;
  bool operator==(const Result&) const = default;
};

using Primitive = std::variant<Input, Constant, Iota, Map, View, Concat, Gather, Reduce, Compact, Scatter, Scan, Sort,
                               MatMul, Conv, Attention, Norm, Check, Bind, If, Loop, Result>;

struct Node {
  template <typename T>
  const T* as() const {
    return std::get_if<T>(&primitive);
  }
  template <typename... T>
  bool is() const {
    return (std::holds_alternative<T>(primitive) || ...);
  }
  bool isMap(ScalarOp op) const { return is<Map>() && as<Map>()->op == op; }
  bool isHeavy() const { return is<MatMul, Conv, Attention>(); }
  /// Whether it is a kernel of its own on dense tensors, which nothing fuses with.
  bool standsAlone() const { return is<Compact, Scatter, Scan, Sort>(); }
  /// Whether the host must step in before what follows it can be launched.
  bool endsStage() const { return is<Bind, If, Loop>(); }
  /// Whether it matters even if nothing reads it.
  bool hasEffect() const { return is<Check>() || endsStage(); }
  size_t rank() const { return shape.size(); }

  Primitive primitive;
  std::vector<Value> inputs;
  DataType type = DataType::Bool;
  Dims shape = {};
  /// The position in the graph.
  size_t id = 0;
  /// Whether it depends on no input and no symbol, and so can be computed when the engine loads.
  bool isConstant = false;
  /// The names of the ONNX nodes that it came from.
  std::vector<std::string> origins = {};
};

struct Graph {
  std::vector<std::unique_ptr<Node>> nodes;
  std::vector<Value> inputs;
  std::vector<Value> outputs;
};

/// "matmul", "view" and so on.
std::string_view nameOf(const Primitive& primitive);

/// The name and the attributes.
std::string toString(const Primitive& primitive);

/// The text form: a line for each node.
std::string toString(const Graph& graph);

/// Throws if a node's inputs, type or shape break its primitive's rules.
void verify(const Graph& graph);

/// Computes a value that isConstant.
using ConstantEvaluator = std::function<Tensor(Value)>;

}  // namespace tenon::ir
