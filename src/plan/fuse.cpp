#include "plan/fuse.h"

#include "plan/emit.h"

namespace tenon::plan {
namespace {

class Fuser {
 public:
  explicit Fuser(const Target& target) : target_(target) {}

  Plan run(const ir::Graph& graph) && {
    const std::vector<size_t> inputs = addBuffers(graph.inputs, Buffer::Role::Input);
    const std::vector<size_t> outputs = addBuffers(graph.outputs, Buffer::Role::Output);
    for (size_t k = 0; k < inputs.size(); ++k) plan_.inputs.push_back({inputs[k], graph.inputs[k]->shape});
    for (size_t k = 0; k < outputs.size(); ++k) plan_.outputs.push_back({outputs[k], graph.outputs[k]->shape});
    plan_.stages = stagesOf(graph, inputs, outputs);
    return std::move(plan_);
  }

 private:
  std::vector<size_t> addBuffers(const std::vector<ir::Value>& values, Buffer::Role role) {
    std::vector<size_t> buffers;
    for (ir::Value value : values) {
      plan_.buffers.push_back({role, value->type, sym::product(value->shape), buffers.size()});
      buffers.push_back(plan_.buffers.size() - 1);
    }
    return buffers;
  }

  std::vector<Stage> stagesOf(const ir::Graph& graph, std::span<const size_t> inputs, std::span<const size_t> outputs) {
    const Grouping grouping = group(graph, target_, inputs, outputs, plan_.buffers);
    std::vector<Stage> stages;
    const auto beginStage = [&] { stages.emplace_back().id = plan_.stageCount++; };
    auto region = grouping.regions.begin();
    const auto emitBefore = [&](size_t turn) {
      for (; region != grouping.regions.end() && region->turn < turn; ++region) {
        (region->isConstant ? plan_.preparation : stages.back().steps)
            .push_back(emit(*region, grouping, plan_.buffers));
      }
    };
    beginStage();
    for (const auto& node : graph.nodes) {
      if (const auto* check = node->as<ir::Check>()) stages.back().checks.push_back(*check);
      if (node->is<ir::Gather>()) addSourceCheck(*node, stages.back());
      if (!node->endsStage()) continue;
      emitBefore(node->id);
      std::vector<size_t> operands;
      for (const Placement& placement : grouping.operands.at(node->id)) operands.push_back(placement.buffer);
      if (const auto* bind = node->as<ir::Bind>()) {
        stages.back().ending = Binding{operands[0], bind->symbols};
      } else if (node->is<ir::Loop>()) {
        stages.back().ending = loopOf(*node, operands, grouping);
      } else {
        const ir::If& branches = *node->as<ir::If>();
        Branch branch{branches.condition,
                      blockOf(*branches.whenTrue, operands),
                      blockOf(*branches.whenFalse, operands),
                      {},
                      branches.shapes};
        // The Results follow their If directly.
        for (size_t k = 0; k < branches.shapes.size(); ++k)
          branch.results.push_back(grouping.placements[node->id + 1 + k].value().buffer);
        stages.back().ending = std::move(branch);
      }
      beginStage();
    }
    emitBefore(graph.nodes.size() + 1);
    return stages;
  }

  /// No clamp can bring an index into an empty tensor.
  static void addSourceCheck(const ir::Node& gather, Stage& stage) {
    const Dims& source = gather.inputs[0]->shape;
    const Expr possible =
        sym::max(sym::lessEqual(1, sym::product(source)), sym::lessEqual(sym::product(gather.shape), 0));
    if (possible != 1)
      stage.checks.push_back({possible,
                              "cannot gather {} elements from an empty tensor of shape {}",
                              {{sym::product(gather.shape)}, source}});
  }

  Loop loopOf(const ir::Node& node, std::vector<size_t> inputs, const Grouping& grouping) {
    const ir::Loop& source = *node.as<ir::Loop>();
    Loop loop{.limit = source.limit, .proceeds = source.proceeds, .count = source.count, .origins = node.origins};
    for (size_t k = 0; k < source.carried; ++k) {
      ir::Value input = source.body->inputs[k];
      loop.carried.push_back(
          {inputs[k], node.inputs[k]->shape, addBuffers({input}, Buffer::Role::Alias)[0], input->shape});
      inputs[k] = loop.carried.back().current;
    }
    loop.body = blockOf(*source.body, inputs, Buffer::Role::Iterated);
    for (size_t k = 0; k < loop.body.results.size(); ++k)
      loop.results.push_back(grouping.placements[node.id + 1 + k].value().buffer);
    return loop;
  }

  Block blockOf(const ir::Graph& graph, std::span<const size_t> inputs, Buffer::Role role = Buffer::Role::Temporary) {
    Block block{{}, addBuffers(graph.outputs, role), {}};
    for (ir::Value output : graph.outputs) block.shapes.push_back(output->shape);
    block.stages = stagesOf(graph, inputs, block.results);
    return block;
  }

  const Target& target_;
  Plan plan_;
};

}  // namespace

Plan fuse(const ir::Graph& graph, const Target& target) { return Fuser(target).run(graph); }

}  // namespace tenon::plan
