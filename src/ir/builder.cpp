#include "ir/builder.h"

#include <algorithm>
#include <numeric>

#include "ir/fold.h"
#include "ir/query.h"
#include "support/hash.h"

namespace tenon::ir {
namespace {

/// A shared node, such as a mask that every layer reads, names only its first few sources.
constexpr size_t originLimit = 16;

uint64_t hashOf(const Node& node) {
  Hasher hasher;
  hasher.add(node.primitive.index()).add(node.type);
  for (Value input : node.inputs) hasher.add(input->id);
  for (const Expr& dim : node.shape) hasher.add(dim.hash());
  if (const auto* view = node.as<View>()) {
    for (const Expr& expr : view->position) hasher.add(expr.hash());
  } else if (const auto* constant = node.as<Constant>()) {
    const Tensor& tensor = constant->tensor;
    if (tensor.size() > smallTensorLimit) return hasher.add(reinterpret_cast<uintptr_t>(tensor.data())).value();
    for (int64_t k = 0; k < tensor.size(); ++k) hasher.add(Scalar::at(tensor, k).bits());
  } else if (const auto* iota = node.as<Iota>()) {
    hasher.add(iota->formula.hash());
  } else if (const auto* check = node.as<Check>()) {
    hasher.add(check->condition.hash());
  }
  return hasher.value();
}

bool isConstant(const Node& node) {
  const auto fixed = [](const Dims& dims) {
    return std::ranges::all_of(dims, [](const Expr& expr) { return expr.symbolCount() == 0; });
  };
  if (node.is<Input, Compact>() || node.hasEffect() || !fixed(node.shape)) return false;
  if (node.is<View>() && !fixed(node.as<View>()->position)) return false;
  if (node.is<Iota>() && !fixed({node.as<Iota>()->formula})) return false;
  if (node.is<Conv>() && !fixed(node.as<Conv>()->padsBefore)) return false;
  return std::ranges::all_of(node.inputs, &Node::isConstant);
}

/// The axes along which a value's elements can differ.
uint64_t varyingAxes(Value value) {
  if (const auto* view = value->as<View>()) {
    // An empty view may lie outside its input, so one element can't stand for it.
    const auto isInside = [](const Expr& at, const Expr& extent) {
      return at.axes() != 0 || sym::less(at, extent) == 1;
    };
    if (std::ranges::equal(view->position, value->inputs[0]->shape, isInside)) return sym::axesOf(view->position);
  }
  if (const auto* iota = value->as<Iota>()) return iota->formula.axes();
  return ~uint64_t{0};
}

/// Whether an element of that type holds every value of the formula. Sizes are taken to fit in 32 bits.
bool holds(DataType type, const Expr& formula) {
  if (type != DataType::Int32) return true;
  const sym::Range range = formula.range();
  return (formula.axes() == 0 && !formula.constant()) || (range.min >= INT32_MIN && range.max <= INT32_MAX);
}

}  // namespace

Value Builder::add(Primitive primitive, std::vector<Value> inputs, DataType type, Dims shape) {
  auto node = std::make_unique<Node>(
      Node{std::move(primitive), std::move(inputs), type, std::move(shape), graph_.nodes.size()});
  const uint64_t hash = hashOf(*node);
  for (auto [entry, end] = known_.equal_range(hash); entry != end; ++entry) {
    Node& twin = *graph_.nodes[entry->second->id];
    // Of two checks of one condition, the second could never be the one to fail.
    const bool sameCheck =
        twin.is<Check>() && node->is<Check>() && twin.as<Check>()->condition == node->as<Check>()->condition;
    if (!sameCheck && (twin.inputs != node->inputs || twin.type != type || twin.shape != node->shape ||
                       twin.primitive != node->primitive))
      continue;
    for (const std::string& origin : origins_) {
      const bool known = std::ranges::find(twin.origins, origin) != twin.origins.end();
      if (!known && twin.origins.size() < originLimit) twin.origins.push_back(origin);
    }
    return &twin;
  }
  node->isConstant = isConstant(*node);
  node->origins = origins_;
  known_.emplace(hash, node.get());
  return graph_.nodes.emplace_back(std::move(node)).get();
}

Graph Builder::finish(std::vector<Value> outputs) && {
  std::vector<bool> live(graph_.nodes.size());
  for (Value output : outputs) live[output->id] = true;
  for (size_t id = live.size(); id-- > 0;) {
    const Node& node = *graph_.nodes[id];
    if (node.hasEffect() || node.is<Input, Result>()) live[id] = true;
    if (!live[id]) continue;
    for (Value input : node.inputs) live[input->id] = true;
  }
  std::erase_if(graph_.nodes, [&](const auto& node) { return !live[node->id]; });
  for (size_t id = 0; id < graph_.nodes.size(); ++id) graph_.nodes[id]->id = id;
  graph_.outputs = std::move(outputs);
  return std::move(graph_);
}

Value Builder::input(DataType type, Dims shape) {
  return graph_.inputs.emplace_back(add(Input{graph_.inputs.size()}, {}, type, std::move(shape)));
}

Value Builder::constant(Tensor tensor) {
  const DataType type = tensor.type();
  Dims shape = sym::toDims(tensor.shape());
  bool uniform = !shape.empty() && tensor.size() > 0 && tensor.size() <= smallTensorLimit;
  for (int64_t k = 1; uniform && k < tensor.size(); ++k) uniform = Scalar::at(tensor, k) == Scalar::at(tensor, 0);
  if (uniform) return fill(Scalar::at(tensor, 0), shape);
  return add(Constant{std::move(tensor)}, {}, type, std::move(shape));
}

Value Builder::fill(const Scalar& value, const Dims& shape) {
  return view(constant(toTensor(value.type(), {}, {&value, 1})), shape, {});
}

Value Builder::iota(DataType type, const Dims& shape, const Expr& formula) {
  if (const auto value = formula.constant()) return fill(Scalar(type, *value), shape);
  if (holds(type, formula)) return add(Iota{formula}, {}, type, shape);
  return add(Map{ScalarOp::Cast}, {iota(DataType::Int64, shape, formula)}, type, shape);
}

Value Builder::literal(DataType type, const Shape& shape, const Dims& elements) {
  if (const auto values = sym::toShape(elements)) {
    std::vector<Scalar> scalars;
    for (const int64_t value : *values) scalars.emplace_back(type, value);
    return constant(toTensor(type, shape, scalars));
  }
  const Dims dims = sym::toDims(shape);
  const Expr offset = sym::offsetOf(sym::indicesOf(dims), sym::rowMajorStrides(dims));
  Expr formula = elements[0];
  for (size_t k = 1; k < elements.size(); ++k) {
    formula = sym::selectNonNegative(offset - static_cast<int64_t>(k), elements[k], formula);
  }
  return add(Iota{formula}, {}, type, dims);
}

Value Builder::map(ScalarOp op, std::vector<Value> operands) {
  const DataType type = operands.back()->type;
  if (!accepts(op, type)) fail("{} does not take {}", infoOf(op).function, nameOf(type));
  return apply(op, std::move(operands), isPredicate(op) ? DataType::Bool : type);
}

Value Builder::cast(Value value, DataType type) {
  if (value->type == type) return value;
  // Widening loses nothing, so a cast after it may as well start from the narrow value.
  if (value->isMap(ScalarOp::Cast) && value->type == computedType(value->inputs[0]->type))
    return cast(value->inputs[0], type);
  // A cast before a view is shared by all views of the value, and can join the kernel that computes it.
  if (const auto* viewed = value->as<View>(); viewed != nullptr && !value->inputs[0]->is<Input, Constant>()) {
    return view(cast(value->inputs[0], type), value->shape, viewed->position);
  }
  if (const auto* joined = value->as<Concat>(); joined != nullptr && value->isConstant) {
    std::vector<Value> pieces;
    for (Value piece : value->inputs) pieces.push_back(cast(piece, type));
    return concat(std::move(pieces), joined->axis);
  }
  return apply(ScalarOp::Cast, {value}, type);
}

Value Builder::apply(ScalarOp op, std::vector<Value> operands, DataType type) {
  const Dims shape = operands[0]->shape;
  uint64_t varying = 0;
  for (Value operand : operands) {
    if (operand->shape != shape)
      fail("{} has operands of shapes {} and {}", infoOf(op).function, sym::toString(shape),
           sym::toString(operand->shape));
    varying |= varyingAxes(operand);
  }
  if (Value folded = foldMap(*this, op, operands, type)) return folded;

  Dims narrow = shape;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((varying >> axis & 1U) == 0) narrow[axis] = 1;
  }
  if (narrow == shape) return add(Map{op}, std::move(operands), type, shape);
  for (Value& operand : operands) operand = view(operand, narrow, sym::indicesOf(narrow));
  return broadcast(apply(op, std::move(operands), type), shape);
}

Value Builder::view(Value value, const Dims& shape, const Dims& position) {
  if (shape == value->shape && position == sym::indicesOf(shape)) return value;
  if (const auto* inner = value->as<View>()) {
    const Dims composed = sym::substituteIndices(inner->position, position);
    if (!isUnwieldy(composed) || sym::axesOf(composed) == 0) return view(value->inputs[0], shape, composed);
  }
  if (const auto* formula = value->as<Iota>()) {
    const Expr viewed = sym::substituteIndices(formula->formula, position);
    return viewed.constant() ? iota(value->type, shape, viewed) : add(Iota{viewed}, {}, value->type, shape);
  }
  if (const auto* table = value->as<Constant>(); table != nullptr && value->rank() > 0 && table->tensor.size() > 0) {
    const auto offset = sym::offsetOf(position, sym::rowMajorStrides(value->shape)).constant();
    if (offset && *offset >= 0 && *offset < table->tensor.size())
      return fill(Scalar::at(table->tensor, *offset), shape);
  }
  return add(View{position}, {value}, value->type, shape);
}

Value Builder::reshape(Value value, const Dims& shape) {
  if (shape == value->shape) return value;
  if (sym::product(value->shape) == 0) return fill(Scalar(value->type, 0), shape);
  if (isReshape(value)) value = value->inputs[0];
  return view(value, shape, sym::reshapePosition(value->shape, shape));
}

Value Builder::transpose(Value value, const std::vector<size_t>& order) {
  Dims shape;
  Dims position(order.size());
  for (const size_t from : order) {
    position[from] = Expr::index(static_cast<int>(shape.size()), value->shape[from]);
    shape.push_back(value->shape[from]);
  }
  return view(value, shape, position);
}

Value Builder::broadcast(Value value, const Dims& shape) {
  const Dims indices = sym::indicesOf(shape);
  Dims position;
  for (size_t axis = shape.size() - value->rank(); const Expr& extent : value->shape) {
    position.push_back(extent == shape[axis] ? indices[axis] : indices[axis] * sym::lessEqual(2, extent));
    ++axis;
  }
  return view(value, shape, position);
}

Value Builder::slice(Value value, size_t axis, const Expr& start, const Expr& length, const Expr& step) {
  Dims shape = value->shape;
  shape[axis] = length;
  Dims position = sym::indicesOf(shape);
  position[axis] = start + position[axis] * step;
  return view(value, shape, position);
}

Value Builder::windows(Value value, const Dims& positions, const Dims& kernel, const Conv& geometry,
                       const Scalar& padding) {
  Dims shape{value->shape.front()};
  shape.insert(shape.end(), positions.begin(), positions.end());
  shape.insert(shape.end(), kernel.begin(), kernel.end());
  shape.push_back(value->shape.back());
  const Dims indices = sym::indicesOf(shape);
  Dims position{indices.front()};
  Expr margin = 0;  // The distance to the nearest edge, if that is negative.
  for (size_t k = 0; k < kernel.size(); ++k) {
    const Expr at = indices[1 + k] * geometry.strides[k] + indices[1 + kernel.size() + k] * geometry.dilations[k] -
                    geometry.padsBefore[k];
    const Expr last = value->shape[1 + k] - 1;
    position.push_back(sym::clamp(at, 0, last));
    for (const Expr& distance : {at, last - at}) {
      if (!sym::provablyLessEqual(0, distance)) margin = margin == 0 ? distance : sym::min(margin, distance);
    }
  }
  position.push_back(indices.back());
  Value inside = iota(DataType::Bool, shape, sym::lessEqual(0, margin));
  return map(ScalarOp::Select, {inside, view(value, shape, position), fill(padding, shape)});
}

Value Builder::concat(std::vector<Value> pieces, size_t axis) {
  Value first = pieces[0];
  std::erase_if(pieces, [&](Value piece) { return piece->shape[axis] == 0; });
  if (pieces.size() <= 1) return pieces.empty() ? first : pieces[0];
  Dims shape = first->shape;
  shape[axis] = 0;
  for (Value piece : pieces) shape[axis] = shape[axis] + piece->shape[axis];
  if (Value folded = foldConcat(*this, pieces, axis, shape)) return folded;
  return add(Concat{axis}, std::move(pieces), first->type, shape);
}

Value Builder::gather(Value data, std::vector<Value> positions) {
  if (Value folded = foldGather(*this, data, positions)) return folded;
  const Dims shape = positions[0]->shape;
  positions.insert(positions.begin(), data);
  return add(Gather{}, std::move(positions), data->type, shape);
}

Value Builder::reduce(ScalarOp op, Value value, std::vector<size_t> axes) {
  std::erase_if(axes, [&](size_t axis) { return value->shape[axis] == 1; });
  if (axes.empty()) return value;
  std::ranges::sort(axes);
  Dims shape = value->shape;
  for (const size_t axis : axes) shape[axis] = 1;
  if (sym::product(value->shape) == 0) return fill(identityOf(op, value->type), shape);
  if (Value folded = foldReduce(*this, op, value, shape)) return folded;
  return add(Reduce{op, std::move(axes)}, {value}, value->type, shape);
}

Value Builder::compact(Value mask) { return add(Compact{}, {mask}, DataType::Int64, {mask->shape[0] + 1}); }

Value Builder::scatter(Value data, Value rows, Value updates, Scatter options) {
  return sym::product(updates->shape) == 0 ? data : add(options, {rows, updates, data}, data->type, data->shape);
}

Value Builder::scan(Value value, Scan options) {
  return value->shape[1] == 1 ? value : add(options, {value}, value->type, value->shape);
}

Value Builder::sort(Value keys, Sort options) { return add(options, {keys}, DataType::Int64, keys->shape); }

Value Builder::matMul(Value a, Value b, DataType result) {
  Dims shape = a->shape;
  shape.back() = b->shape[b->rank() - 2];
  if (a->shape.back() == 0 || sym::product(shape) == 0) return fill(Scalar(result, 0), shape);
  return add(MatMul{}, {a, b}, result, shape);
}

Value Builder::conv(Value image, Value filters, Conv geometry, const Dims& positions, DataType result) {
  Dims shape{image->shape[0]};
  shape.insert(shape.end(), positions.begin(), positions.end());
  shape.push_back(filters->shape[0]);
  return add(std::move(geometry), {image, filters}, result, shape);
}

Value Builder::attention(Value q, Value k, Value v, Value bias, Value segments, Attention options, DataType result) {
  options.biased = bias != nullptr;
  options.segmented = segments != nullptr;
  std::vector<Value> inputs{q, k, v, bias, segments};
  std::erase(inputs, nullptr);
  Dims shape = q->shape;
  shape.back() = v->shape.back();
  return add(options, std::move(inputs), result, shape);
}

Value Builder::norm(Value value, Norm options) {
  std::ranges::sort(options.axes);
  return add(std::move(options), {value}, value->type, value->shape);
}

void Builder::check(Check check) {
  if (check.condition != 1) add(std::move(check), {}, DataType::Bool, {});
}

void Builder::bind(Value integers, Dims symbols) { add(Bind{std::move(symbols)}, {integers}, DataType::Bool, {}); }

std::vector<Value> Builder::branch(If branches, std::vector<Value> inputs) {
  Value node = add(std::move(branches), std::move(inputs), DataType::Bool, {});
  const If& added = *node->as<If>();
  std::vector<Value> results;
  for (size_t k = 0; k < added.shapes.size(); ++k) {
    results.push_back(add(Result{k}, {node}, added.whenTrue->outputs[k]->type, added.shapes[k]));
  }
  return results;
}

std::vector<Value> Builder::loop(const Loop& loop, std::vector<Value> inputs) {
  Value node = add(loop, std::move(inputs), DataType::Bool, {});
  std::vector<Value> results;
  for (Value output : loop.body->outputs) {
    const size_t k = results.size();
    const Dims shape = k < loop.carried ? loop.body->inputs[k]->shape : Dims{loop.count, rowLength(output->shape)};
    results.push_back(add(Result{k}, {node}, output->type, shape));
  }
  return results;
}

Value Builder::copy(const Node& node, std::vector<Value> inputs) {
  if (node.is<Input>()) return input(node.type, node.shape);
  if (node.isMap(ScalarOp::Cast)) return cast(inputs[0], node.type);
  if (const auto* applied = node.as<Map>()) return map(applied->op, std::move(inputs));
  if (const auto* viewed = node.as<View>()) return view(inputs[0], node.shape, viewed->position);
  if (const auto* joined = node.as<Concat>()) return concat(std::move(inputs), joined->axis);
  return add(node.primitive, std::move(inputs), node.type, node.shape);
}

}  // namespace tenon::ir
