// `tenon inspect`: describes an engine's inputs, outputs, settings, memory and kernels.
#include <nlohmann/json.hpp>

#include "commands.h"
#include "console.h"
#include "support/error.h"
#include "syntax.h"

namespace tenon::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string_view precisionName(Precision precision) {
  if (precision == Precision::Float32) return nameOf(DataType::Float32);
  return nameOf(precision == Precision::Float16 ? DataType::Float16 : DataType::BFloat16);
}

Shapes inputShapes(const Engine& engine, Context& context) {
  Shapes shapes;
  for (const TensorInfo& input : engine.inputs()) shapes[input.name] = context.shape(input.name);
  return shapes;
}

std::string formula(const Dimension& dimension) {
  if (!dimension.isDynamic()) return std::to_string(dimension.size);
  return dimension.name.empty() ? "?" : dimension.name;
}

Json toJson(const std::vector<TensorInfo>& tensors) {
  Json list = Json::array();
  for (const TensorInfo& tensor : tensors) {
    Json shape = Json::array();
    for (const Dimension& dimension : tensor.shape) {
      shape.push_back(dimension.isDynamic() ? Json(formula(dimension)) : Json(dimension.size));
    }
    list.push_back({{"name", tensor.name}, {"type", nameOf(tensor.type)}, {"shape", shape}});
  }
  return list;
}

void printJson(const Engine& engine, Context& context) {
  Json profiles = Json::array();
  for (const Profile& profile : engine.config().profiles) {
    profiles.push_back({{"min", profile.min}, {"opt", profile.opt}, {"max", profile.max}});
  }
  Json kernels = Json::array();
  for (const KernelInfo& kernel : context.kernels()) {
    kernels.push_back({{"kind", kernel.kind},
                       {"problem", kernel.problem},
                       {"tactic", kernel.tactic},
                       {"nodes", kernel.nodes},
                       {"flops", kernel.flops},
                       {"bytes", kernel.bytes}});
  }
  const Json description{{"inputs", toJson(engine.inputs())},
                         {"outputs", toJson(engine.outputs())},
                         {"profiles", profiles},
                         {"precision", precisionName(engine.config().precision)},
                         {"tf32", engine.config().tf32},
                         {"optimizationLevel", engine.config().optimizationLevel},
                         {"device", engine.device().name()},
                         {"weightBytes", engine.weightBytes()},
                         {"shapes", inputShapes(engine, context)},
                         {"workingBytes", context.workingBytes()},
                         {"kernels", kernels}};
  fmt::print("{}\n", description.dump(2, ' ', false, Json::error_handler_t::replace));
}

void printTensors(std::string_view title, const std::vector<TensorInfo>& tensors) {
  std::vector<Row> rows;
  for (const TensorInfo& tensor : tensors) {
    std::string shape;
    for (const Dimension& dimension : tensor.shape) shape += (shape.empty() ? "" : ", ") + formula(dimension);
    rows.push_back({tensor.name, std::string(nameOf(tensor.type)), fmt::format("[{}]", shape)});
  }
  fmt::print("{}:\n", title);
  printTable("<<<", rows);
}

void printText(const Engine& engine, Context& context) {
  // First, so that shapes that the engine refuses leave no half of a report.
  const std::vector<KernelInfo> kernels = context.kernels();

  const BuildConfig& config = engine.config();
  printTensors("Inputs", engine.inputs());
  printTensors("Outputs", engine.outputs());
  if (config.profiles.empty()) fmt::print("Profiles: none, so any size is taken\n");
  for (size_t index = 0; index < config.profiles.size(); ++index) {
    const auto text = [](const Shapes& shapes) { return shapes.empty() ? "not set" : formatShapes(shapes); };
    const Profile& profile = config.profiles[index];
    fmt::print("Profile {}:\n", index);
    printTable("<<", {{"min", text(profile.min)}, {"opt", text(profile.opt)}, {"max", text(profile.max)}});
  }
  fmt::print("Precision: {}{}\n", precisionName(config.precision), config.tf32 ? "" : ", without TF32");
  fmt::print("Optimization level: {}\n", config.optimizationLevel);
  fmt::print("Device: {}\n", engine.device().name());
  fmt::print("Weights: {}\n", formatBytes(engine.weightBytes()));

  fmt::print("\nShapes: {}\n", formatShapes(inputShapes(engine, context)));
  fmt::print("Working memory: {}\n", formatBytes(context.workingBytes()));
  fmt::print("Kernels ({}):\n", kernels.size());
  std::vector<Row> rows{{"#", "kind", "problem", "tactic", "nodes"}};
  for (const KernelInfo& kernel : kernels) {
    rows.push_back({std::to_string(rows.size() - 1), kernel.kind, kernel.problem, kernel.tactic, formatNodes(kernel)});
  }
  printTable("><<<<", rows);
}

}  // namespace

void InspectCommand::execute(const ModelOptions& options) const {
  const Engine engine = Model(options).engine(shapes);
  Context context = contextFor(engine, shapes);
  (json ? printJson : printText)(engine, context);
}

}  // namespace tenon::cli
