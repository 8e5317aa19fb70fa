// Visits the nodes from last to first, so that it knows at which positions each region needs a value before it decides
// whether to compute the value there or to store it.
#include "plan/regions.h"

#include <algorithm>
#include <bit>
#include <set>

#include "ir/query.h"
#include "plan/operands.h"

namespace tenon::plan {
namespace {

using ir::Value;

/// Bounds the size of a kernel, and with it compile time and the depth of recursion.
constexpr size_t memberLimit = 128;
constexpr size_t storeLimit = 3;

struct Use {
  size_t region;
  Dims position;
  bool operator==(const Use&) const = default;
};

uint64_t allAxes(const Dims& extents) { return sym::axesOf(sym::indicesOf(extents)); }

/// Whether computing it wherever it is needed costs no more than loading it.
bool isFree(Value node) {
  if (node->is<ir::View, ir::Iota>() || ir::uniformValueOf(node)) return true;
  if (!node->isMap(ir::ScalarOp::Cast) || node->isConstant) return false;
  return sizeOf(node->type) > sizeOf(node->inputs[0]->type) || ir::peel(node->inputs[0]).base->is<ir::Input>();
}

/// Whether computing a View or an Iota where it is needed would take too long a formula.
bool swells(Value node, const std::vector<Use>& uses) {
  if (!node->is<ir::View, ir::Iota>()) return false;
  const Dims own = node->is<ir::View>() ? node->as<ir::View>()->position : Dims{node->as<ir::Iota>()->formula};
  return std::ranges::any_of(uses,
                             [&](const Use& use) { return ir::isUnwieldy(sym::substituteIndices(own, use.position)); });
}

/// The reduction from which a few scalar operations compute `node`, as they compute a norm's scale.
Value reductionBehind(Value node, int depth = 0) {
  if (node->is<ir::Reduce>()) return node;
  for (size_t k = 0; node->is<ir::Map>() && depth < 6 && k < node->inputs.size(); ++k) {
    if (Value reduction = reductionBehind(node->inputs[k], depth + 1)) return reduction;
  }
  return nullptr;
}

/// If `axes` have the extents of the axes that `reduction` reduces: which of them stands for each.
std::optional<std::vector<int>> matchAxes(const Dims& extents, uint64_t axes, ir::Value reduction) {
  std::vector<int> matched;
  for (const size_t reduced : reduction->as<ir::Reduce>()->axes) {
    uint64_t candidates = axes;
    while (candidates != 0 && extents[std::countr_zero(candidates)] != reduction->inputs[0]->shape[reduced])
      candidates &= candidates - 1;
    if (candidates == 0) return std::nullopt;
    matched.push_back(std::countr_zero(candidates));
    axes &= ~(uint64_t{1} << matched.back());
  }
  return axes == 0 ? std::optional(matched) : std::nullopt;
}

/// Marks, for each heavy operation, the last Map through which all uses of its result pass.
std::vector<bool> findEpilogueEnds(const ir::Graph& graph) {
  const auto readers = ir::readersOf(graph);
  // One more than the id of the latest heavy operation or reduction that a node depends on.
  std::vector<size_t> latest(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    for (Value input : node->inputs) latest[node->id] = std::max(latest[node->id], latest[input->id]);
    if (node->isHeavy() || node->is<ir::Reduce>()) latest[node->id] = node->id + 1;
  }
  std::vector<bool> ends(graph.nodes.size());
  for (const auto& heavy : graph.nodes) {
    if (!heavy->isHeavy()) continue;
    std::optional<size_t> end;
    std::set<size_t> waiting{heavy->id};
    for (size_t count = 0; !waiting.empty() && count < memberLimit; ++count) {
      const ir::Node& node = *graph.nodes[waiting.extract(waiting.begin()).value()];
      const bool keepsElements =
          node.is<ir::Map>() || (node.is<ir::View>() && sym::product(node.shape) == sym::product(heavy->shape));
      if (&node != heavy.get() && (!keepsElements || latest[node.id] != heavy->id + 1)) break;
      if (waiting.empty() && node.is<ir::Map>()) end = node.id;
      if (std::ranges::count(readers[node.id], nullptr) > 0) break;
      for (Value reader : readers[node.id]) waiting.insert(reader->id);
    }
    if (end) ends[*end] = true;
  }
  return ends;
}

class Grouper {
 public:
  Grouper(const ir::Graph& graph, const Target& target, std::vector<Buffer>& buffers)
      : graph_(graph),
        target_(target),
        buffers_(buffers),
        orders_(preferredOrders(graph)),
        epilogueEnds_(findEpilogueEnds(graph)),
        uses_(graph.nodes.size()) {
    result_.placements.resize(graph.nodes.size());
    size_t stage = 0;
    for (const auto& node : graph.nodes) stages_.push_back(node->endsStage() ? ++stage : stage);
  }

  Grouping run(std::span<const size_t> inputs, std::span<const size_t> outputs) && {
    const auto dense = [](size_t buffer, Value value) {
      return Placement{buffer, {0, sym::rowMajorStrides(value->shape)}};
    };
    for (size_t k = 0; k < inputs.size(); ++k)
      result_.placements[graph_.inputs[k]->id] = dense(inputs[k], graph_.inputs[k]);
    for (size_t k = 0; k < outputs.size(); ++k) {
      Value output = graph_.outputs[k];
      if (result_.placements[output->id] || output->isConstant || output->is<ir::Result>()) {
        Region& copy = addCopy(output, dense(outputs[k], output), orders_[output->id]);
        copy.turn = graph_.nodes.size();
        copy.isPinned = true;
      } else {
        result_.placements[output->id] = dense(outputs[k], output);
      }
    }
    for (size_t id = graph_.nodes.size(); id-- > 0;) visit(graph_.nodes[id].get());
    std::ranges::stable_sort(result_.regions, {},
                             [](const Region& region) { return std::pair(region.turn, region.isCopy); });
    return std::move(result_);
  }

 private:
  void visit(Value node) {
    std::vector<Use> uses = std::move(uses_[node->id]);
    const bool mustStore = result_.placements[node->id].has_value();
    if (node->endsStage()) return placeOperands(node, std::nullopt);
    if (!mustStore && !node->is<ir::Result>()) {
      if ((isFree(node) && !swells(node, uses)) || uses.empty()) {
        for (const Use& use : uses) compute(node, use);
        return;
      }
      if (uses.size() == 1 && admit(node, uses[0])) return compute(node, uses[0]);
      if (admitByPairs(node, uses)) return compute(node, uses[0]);
    }
    const Placement placement = place(node);
    std::optional<size_t> home;
    if (node->is<ir::Concat>()) {
      addPieces(node, placement);
    } else if (node->standsAlone()) {
      addAlone(node, placement);
    } else if (!node->is<ir::Input, ir::Constant, ir::Result>()) {
      const Use use = findHome(node, uses, placement);
      home = use.region;
      compute(node, use);
    }
    for (const Use& use : uses) {
      // Constants are all computed before the first run, but among themselves they too have an order.
      Region& reader = result_.regions[use.region];
      reader.isPinned |= use.region != home && (reader.isConstant || !node->isConstant);
    }
  }

  /// The region that computes and stores `node`: one of its readers if that can run as early, and else a new one.
  Use findHome(Value node, const std::vector<Use>& uses, const Placement& placement) {
    for (const Use& use : uses) {
      Region& region = result_.regions[use.region];
      const bool movable = !region.isPinned && region.anchor == nullptr && stages_[region.turn] == stages_[node->id];
      const bool alone = std::ranges::count(uses, use.region, &Use::region) == 1;
      if (!movable || !alone || !node->is<ir::Map>() || region.stores.size() >= storeLimit) continue;
      if (!coveringOrder(region.extents, use.position, node->shape) || !admit(node, use)) continue;
      region.stores.push_back({node, use.position, placement});
      region.turn = node->id;
      region.isCopy = false;
      return use;
    }
    Use use{result_.regions.size(), addRegion(node, placement, orders_[node->id], node->id).stores[0].position};
    if (!isFree(node)) admit(node, use, true);
    return use;
  }

  /// Whether the region can compute `node` at that position without doing so more than once for an element. If so, it
  /// gives the region the inner axes or the anchor that this takes.
  bool admit(Value node, const Use& use, bool isRoot = false) {
    Region& region = result_.regions[use.region];
    if (!isRoot && (region.members.size() >= memberLimit || (node->isConstant && !region.isConstant))) return false;
    if (node->isHeavy()) {
      const auto order = coveringOrder(region.extents, use.position, node->shape);
      if (!isRoot && (!order || region.anchor != nullptr || region.innerAxes != 0)) return false;
      region.anchor = node;
      region.anchorOrder = isRoot ? rowMajorOrder(node->rank()) : *order;
      return true;
    }
    if (!node->is<ir::Map, ir::Gather, ir::Reduce>() || (epilogueEnds_[node->id] && region.innerAxes != 0))
      return false;

    const uint64_t used = sym::axesOf(use.position);
    uint64_t inner = region.innerAxes;
    Value reduction = region.anchor == nullptr ? reductionBehind(node) : nullptr;
    const uint64_t unused = allAxes(region.extents) & ~used;
    if (inner == 0 && reduction != nullptr && matchAxes(region.extents, unused, reduction)) inner = unused;
    Expr evaluations = 1;
    for (size_t axis = 0; axis < region.extents.size(); ++axis) {
      if ((inner >> axis & 1U) == 0 || (used & inner) != 0) evaluations = evaluations * region.extents[axis];
    }
    if (!isRoot && !sym::provablyLessEqual(evaluations, sym::product(node->shape))) return false;
    if (node->is<ir::Reduce>()) {
      if (region.anchor != nullptr || (used & inner) != 0) return false;
      if (inner == 0) inner = addInnerAxes(region, node);
      if (!matchAxes(region.extents, inner, node)) return false;
    }
    region.innerAxes = inner;
    return true;
  }

  /// Anchors a product in a region that needs, at each position, nothing but one pair of its columns.
  bool admitByPairs(Value node, const std::vector<Use>& uses) {
    Region& region = result_.regions[uses[0].region];
    const bool open = region.anchor == nullptr && region.innerAxes == 0 && region.isConstant == node->isConstant;
    if (!target_.pairedColumns || !node->is<ir::MatMul>() || !open || uses.size() != 2 ||
        uses[1].region != uses[0].region)
      return false;
    for (int choice = 0; choice < 4 && sym::provablyMultiple(node->shape[2], 2); ++choice) {
      Region paired{.extents = region.extents, .anchor = node, .pairedResults = 1 + choice / 2};
      Dims position = uses[choice % 2].position;
      position[2] = sym::floorDiv(position[2], paired.pairedResults);
      const auto order = coveringOrder(region.extents, position, epilogueExtents(paired));
      if (!order) continue;
      paired.anchorOrder = *order;
      const Dims own = sym::indicesOf(epilogueExtents(paired));
      const auto staysInPair = [&](const Use& use) {
        const Dims at = sym::substituteIndices(use.position, epilogueIndices(paired));
        const Expr shift = at[2] - own[2] * paired.pairedResults;
        return at[0] == own[0] && at[1] == own[1] &&
               (shift == 0 || shift == (paired.pairedResults == 2 ? 1 : 1 - 2 * sym::mod(own[2], 2)));
      };
      if (!std::ranges::all_of(uses, staysInPair)) continue;
      std::tie(region.anchor, region.anchorOrder, region.pairedResults) = std::tie(node, *order, paired.pairedResults);
      return true;
    }
    return false;
  }

  uint64_t addInnerAxes(Region& region, Value reduction) {
    uint64_t inner = 0;
    Value input = reduction->inputs[0];
    for (const size_t axis : orders_[input->id]) {
      if (input->shape[axis] == 1) continue;
      region.reducesRows = std::ranges::binary_search(reduction->as<ir::Reduce>()->axes, axis);
      if (!region.reducesRows) continue;
      inner |= uint64_t{1} << region.extents.size();
      region.extents.push_back(input->shape[axis]);
    }
    return inner;
  }

  /// Records that the region computes `node` there, and so needs its inputs.
  void compute(Value node, const Use& use) {
    Region& region = result_.regions[use.region];
    if (!node->is<ir::View, ir::Iota, ir::Constant>()) region.members.push_back(node);
    Dims position = use.position;
    if (const auto* view = node->as<ir::View>()) position = sym::substituteIndices(view->position, position);
    if (node->is<ir::Reduce>()) position = reducedPosition(region, node, position);
    for (Value input : std::span(node->inputs).subspan(directOperandCount(*node))) need(input, {use.region, position});
    if (directOperandCount(*node) > 0) placeOperands(node, use.region);
  }

  void need(Value value, Use use) {
    std::vector<Use>& uses = uses_[value->id];
    // Equal uses come from one region, and so are among the latest few; a value may have thousands in all.
    const auto recent = std::span(uses).last(std::min(uses.size(), memberLimit));
    if (std::ranges::find(recent, use) == recent.end()) uses.push_back(std::move(use));
  }

  /// Finds or makes a readable copy of each input that `node` reads straight from memory.
  void placeOperands(Value node, std::optional<size_t> region) {
    std::vector<Placement>& operands = result_.operands[node->id];
    for (size_t k = 0; k < directOperandCount(*node); ++k) {
      Value value = node->inputs[k];
      const auto [base, position] = ir::peel(value);
      const auto layout = viewLayout(denseLayout(base->shape, orders_[base->id]), position, value->rank());
      if (layout && isReadable(*node, k, *layout, target_)) {
        operands.push_back({place(base).buffer, *layout});
        continue;
      }
      const Dims shape = readableShape(*node, k, target_);
      auto [copy, isNew] = copies_.try_emplace({value->id, sym::product(shape).hash()});
      if (isNew) {
        copy->second = {addBuffer(value, sym::product(shape)), {0, sym::rowMajorStrides(shape)}};
        addCopy(value, copy->second, rowMajorOrder(value->rank()));
      }
      operands.push_back(copy->second);
    }
    if (region) result_.regions[*region].isPinned = true;
  }

  void addPieces(Value node, Placement placement) {
    const size_t axis = node->as<ir::Concat>()->axis;
    for (Value piece : node->inputs) {
      Region& region = addCopy(piece, placement, orders_[node->id]);
      region.turn = node->id;
      region.isCopy = false;
      region.members.push_back(node);
      placement.layout.offset = placement.layout.offset + piece->shape[axis] * placement.layout.strides[axis];
    }
  }

  void addAlone(Value node, const Placement& placement) {
    const AxisOrder order = rowMajorOrder(node->rank());
    if (node->is<ir::Scatter>()) {
      Region& copy = addCopy(node->inputs[2], placement, order);
      copy.turn = node->id;
      copy.isCopy = false;
      copy.members.push_back(node);
    }
    Region& region = addRegion(node, placement, order, node->id);
    region.anchor = node;
    region.members.push_back(node);
    if (node->is<ir::Sort>())
      region.stores.push_back({node, {}, {addBuffer(node, sym::product(node->shape)), placement.layout}});
    placeOperands(node, result_.regions.size() - 1);
  }

  Region& addRegion(Value value, const Placement& target, const AxisOrder& order, size_t turn) {
    Region& region = result_.regions.emplace_back();
    region.extents = permuted(value->shape, order);
    region.stores.push_back({value, unpermuted(sym::indicesOf(region.extents), order), target});
    region.turn = turn;
    region.isConstant = buffers_[target.buffer].isConstant();
    return region;
  }

  /// A region that writes `value`, whether or not it is stored elsewhere too.
  Region& addCopy(Value value, const Placement& target, const AxisOrder& order) {
    Region& region = addRegion(value, target, order, value->id);
    region.isCopy = true;
    need(value, {result_.regions.size() - 1, region.stores[0].position});
    return region;
  }

  Placement place(Value node) {
    std::optional<Placement>& placement = result_.placements[node->id];
    if (placement) return *placement;
    placement = {addBuffer(node, sym::product(node->shape)), denseLayout(node->shape, orders_[node->id])};
    if (node->is<ir::Result>()) buffers_.back().role = Buffer::Role::Alias;
    if (const auto* constant = node->as<ir::Constant>()) {
      buffers_.back().role = Buffer::Role::Weight;
      buffers_.back().weight = constant->tensor;
    }
    return *placement;
  }

  size_t addBuffer(Value value, const Expr& elements) {
    buffers_.push_back({value->isConstant ? Buffer::Role::Prepared : Buffer::Role::Temporary, value->type, elements});
    return buffers_.size() - 1;
  }

  const ir::Graph& graph_;
  const Target& target_;
  std::vector<Buffer>& buffers_;
  std::vector<AxisOrder> orders_;
  std::vector<bool> epilogueEnds_;
  /// By node id: how many times the host has had to wait for the device by then.
  std::vector<size_t> stages_;
  std::vector<std::vector<Use>> uses_;
  /// By node id and the hash of the padded size.
  std::map<std::pair<size_t, uint64_t>, Placement> copies_;
  Grouping result_;
};

}  // namespace

Dims epilogueExtents(const Region& region) {
  Dims shape = region.anchor->shape;
  if (region.anchor->is<ir::Conv>()) return {1, sym::product(std::span(shape).first(shape.size() - 1)), shape.back()};
  shape.back() = sym::floorDiv(shape.back(), std::max(region.pairedResults, 1));
  return shape;
}

Dims epilogueIndices(const Region& region) {
  return unpermuted(sym::reshapePosition(permuted(region.extents, region.anchorOrder), epilogueExtents(region)),
                    region.anchorOrder);
}

Dims reducedPosition(const Region& region, ir::Value reduction, Dims position) {
  const std::vector<int> axes = matchAxes(region.extents, region.innerAxes, reduction).value();
  for (size_t k = 0; k < axes.size(); ++k) {
    position[reduction->as<ir::Reduce>()->axes[k]] = Expr::index(axes[k], region.extents[axes[k]]);
  }
  return position;
}

Grouping group(const ir::Graph& graph, const Target& target, std::span<const size_t> inputs,
               std::span<const size_t> outputs, std::vector<Buffer>& buffers) {
  return Grouper(graph, target, buffers).run(inputs, outputs);
}

}  // namespace tenon::plan
