// The text form of a graph, and its verifier.
#include "ir/graph.h"

#include <algorithm>
#include <array>

#include "ir/query.h"

namespace tenon::ir {
namespace {

std::string axesToString(const std::vector<size_t>& axes) { return tenon::toString(Shape(axes.begin(), axes.end())); }

std::string attributesOf(const Input& input) { return std::to_string(input.index); }
std::string attributesOf(const Result& result) { return std::to_string(result.index); }
std::string attributesOf(const Iota& iota) { return iota.formula.toString(); }
std::string attributesOf(const Map& map) { return std::string(infoOf(map.op).function); }
std::string attributesOf(const View& view) { return sym::toString(view.position); }
std::string attributesOf(const Concat& concat) { return fmt::format("axis {}", concat.axis); }
std::string attributesOf(const Check& check) { return check.condition.toString(); }
std::string attributesOf(const Bind& bind) { return sym::toString(bind.symbols); }
std::string attributesOf(const Scatter& scatter) { return std::string(scatter.op ? infoOf(*scatter.op).function : ""); }
std::string attributesOf(const Scan& scan) { return std::string(scan.function()); }
std::string attributesOf(const Sort& sort) { return sort.descending ? "descending" : ""; }
std::string attributesOf(const auto& /*plain*/) { return ""; }

std::string attributesOf(const Constant& constant) {
  return constant.tensor.size() == 1 ? fmt::format("{}", Scalar::at(constant.tensor, 0).as<double>()) : "";
}

std::string attributesOf(const Reduce& reduce) {
  return fmt::format("{} {}", infoOf(reduce.op).function, axesToString(reduce.axes));
}

std::string attributesOf(const Conv& conv) {
  return fmt::format("strides {} dilations {} pads {} groups {}", tenon::toString(conv.strides),
                     tenon::toString(conv.dilations), sym::toString(conv.padsBefore), conv.groups);
}

std::string attributesOf(const Attention& attention) {
  return fmt::format("scale {}{}{}{}{}", attention.scale, attention.biased ? " biased" : "",
                     attention.segmented ? " segmented" : "", attention.causal ? " causal" : "",
                     attention.zeroMaskedRows ? " zeroMaskedRows" : "");
}

std::string attributesOf(const Norm& norm) {
  constexpr std::array kinds{"layer", "rms", "softmax"};
  return fmt::format("{} {} epsilon {}", kinds.at(static_cast<size_t>(norm.kind)), axesToString(norm.axes),
                     norm.epsilon);
}

std::string attributesOf(const If& branches) {
  return fmt::format("{} {{\n{}}} else {{\n{}}}", branches.condition.toString(), toString(*branches.whenTrue),
                     toString(*branches.whenFalse));
}

std::string attributesOf(const Loop& loop) {
  return fmt::format("{} of {} carrying {} {{\n{}}} while {}", loop.count.toString(), loop.limit.toString(),
                     loop.carried, toString(*loop.body), loop.proceeds.toString());
}

std::string namesOf(const std::vector<Value>& values) {
  std::string text;
  for (Value value : values) text += fmt::format(" %{}", value->id);
  return text;
}

std::string toString(const Node& node) {
  std::string head = ir::toString(node.primitive) + namesOf(node.inputs);
  if (node.is<Check, Bind>()) return head;
  return fmt::format("%{} = {} : {}{}", node.id, head, tenon::nameOf(node.type), sym::toString(node.shape));
}

bool isWellFormed(const Node& node) {
  const auto all = [&](size_t first, auto rule) {
    return std::ranges::all_of(std::span(node.inputs).subspan(first), rule);
  };
  const auto sameShape = [&](Value input) { return input->shape == node.shape; };
  if (!all(0, [&](Value input) { return input->id < node.id; })) return false;
  if (const auto* map = node.as<Map>()) {
    const DataType type = node.inputs.back()->type;
    return node.inputs.size() == infoOf(map->op).arity && all(0, sameShape) &&
           all(map->op == ScalarOp::Select ? 1 : 0, [&](Value input) { return input->type == type; });
  }
  if (const auto* view = node.as<View>()) {
    return view->position.size() == node.inputs[0]->rank() && (sym::axesOf(view->position) >> node.rank()) == 0;
  }
  if (node.is<Concat>())
    return all(0, [&](Value input) { return input->type == node.type && input->rank() == node.rank(); });
  if (node.is<Gather>()) {
    return node.inputs.size() == node.inputs[0]->rank() + 1 && all(1, sameShape) &&
           all(1, [](Value input) { return input->type == DataType::Int64; });
  }
  const bool combines = sizeOf(node.type) >= 4;
  if (const auto* scatter = node.as<Scatter>()) {
    return node.rank() == 2 && node.inputs[0]->type == DataType::Int64 && node.inputs[1]->type == node.type &&
           node.inputs[1]->shape == Dims{node.inputs[0]->shape.at(0), node.shape[1]} && (!scatter->op || combines);
  }
  if (node.is<Scan>()) return node.rank() == 3 && combines;
  if (node.is<Sort>()) return node.rank() == 2 && !isNarrowFloat(node.inputs[0]->type);
  if (const auto* loop = node.as<Loop>()) {
    const Graph& body = *loop->body;
    const auto alike = [](Value a, Value b) { return a->type == b->type && a->rank() == b->rank(); };
    return loop->carried <= std::min(body.inputs.size(), body.outputs.size()) &&
           std::ranges::equal(node.inputs, body.inputs, alike) &&
           std::ranges::equal(std::span(body.inputs).first(loop->carried), std::span(body.outputs).first(loop->carried),
                              alike);
  }
  if (node.isHeavy()) {
    const auto operands = std::span(node.inputs).first(node.is<Attention>() ? 3 : 2);
    return node.rank() >= 2 && std::ranges::all_of(operands, [&](Value input) {
             return input->type == node.inputs[0]->type && input->rank() == node.rank();
           });
  }
  return true;
}

}  // namespace

bool Constant::operator==(const Constant& other) const {
  if (tensor.type() != other.tensor.type() || tensor.shape() != other.tensor.shape()) return false;
  if (tensor.data() == other.tensor.data() || tensor.size() == 0) return true;
  return tensor.size() <= smallTensorLimit && std::memcmp(tensor.data(), other.tensor.data(), tensor.byteSize()) == 0;
}

std::string_view Scan::function() const {
  return kind == Kind::Sum ? "add" : kind == Kind::Product ? "mul" : "logAddExp";
}

std::string_view nameOf(const Primitive& primitive) {
  constexpr std::array<std::string_view, std::variant_size_v<Primitive>> names{
      "input", "constant", "iota", "map",       "view", "concat", "gather", "reduce", "compact", "scatter", "scan",
      "sort",  "matmul",   "conv", "attention", "norm", "check",  "bind",   "if",     "loop",    "result"};
  return names.at(primitive.index());
}

std::string toString(const Primitive& primitive) {
  std::string attributes = std::visit([](const auto& alternative) { return attributesOf(alternative); }, primitive);
  if (std::holds_alternative<Map>(primitive)) return attributes;
  return fmt::format("{}{}{}", nameOf(primitive), attributes.empty() ? "" : " ", attributes);
}

std::string toString(const Graph& graph) {
  std::string text;
  for (const auto& node : graph.nodes) text += toString(*node) + "\n";
  return text + "return" + namesOf(graph.outputs) + "\n";
}

void verify(const Graph& graph) {
  for (const auto& node : graph.nodes) {
    if (!isWellFormed(*node)) {
      fail("internal error: the primitive '{}' of node '{}' is malformed", toString(*node),
           node->origins.empty() ? "" : node->origins[0]);
    }
    if (const auto* branches = node->as<If>()) {
      verify(*branches->whenTrue);
      verify(*branches->whenFalse);
    }
    if (const auto* loop = node->as<Loop>()) verify(*loop->body);
  }
}

}  // namespace tenon::ir
