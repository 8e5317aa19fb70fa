// `tenon bench`: times a model whose inputs are already on the device.
#include <algorithm>
#include <chrono>
#include <cmath>
#include <numeric>
#include <random>

#include "commands.h"
#include "console.h"
#include "support/data_type.h"

namespace tenon::cli {
namespace {

class Stopwatch {
 public:
  double milliseconds() const { return std::chrono::duration<double, std::milli>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

/// Floats are random, since zeros draw less power and so run faster. One is a valid index, length and mask.
Tensor generatedInput(DataType type, const Shape& shape) {
  Tensor tensor(DataType::Float32, shape);
  std::minstd_rand random;
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (float& value : tensor.mutableValues<float>()) value = isFloat(type) ? uniform(random) : 1;
  return tensor.converted(type);
}

/// Five significant digits, and never an exponent, which scripts that read trtexec's lines don't expect.
std::string formatNumber(double value) {
  return fmt::format("{:.{}f}", value,
                     value > 0 ? std::max(4 - static_cast<int>(std::floor(std::log10(value))), 0) : 4);
}

double percentile(std::vector<double> values, double percent) {
  std::ranges::sort(values);
  const double position = percent / 100 * static_cast<double>(values.size() - 1);
  const auto below = static_cast<size_t>(position);
  return std::lerp(values[below], values[std::min(below + 1, values.size() - 1)], position - std::floor(position));
}

void printSummary(std::string_view title, const std::vector<double>& times) {
  const auto at = [&](double percent) { return formatNumber(percentile(times, percent)); };
  const double mean = std::accumulate(times.begin(), times.end(), 0.0) / static_cast<double>(times.size());
  fmt::print("{}: min = {} ms, max = {} ms, mean = {} ms, median = {} ms", title, at(0), at(100), formatNumber(mean),
             at(50));
  for (const int percent : {90, 95, 99}) fmt::print(", percentile({}%) = {} ms", percent, at(percent));
  fmt::print("\n");
}

/// Each kernel with its median time over a few runs.
std::vector<KernelInfo> profileKernels(Context& context, const Stream& stream) {
  constexpr int runs = 5;
  std::vector<KernelInfo> kernels;
  std::map<size_t, std::vector<double>> times;
  for (int run = 0; run < runs; ++run) {
    kernels = context.profile(stream.handle());
    for (size_t index = 0; index < kernels.size(); ++index) times[index].push_back(kernels[index].milliseconds);
  }
  for (size_t index = 0; index < kernels.size(); ++index) kernels[index].milliseconds = percentile(times[index], 50);
  return kernels;
}

void printProfile(const std::vector<KernelInfo>& kernels) {
  struct Group {
    KernelInfo sum;
    int count = 0;
  };
  std::vector<Group> groups;
  double total = 0;
  for (const KernelInfo& kernel : kernels) {
    auto group = std::ranges::find_if(groups, [&](const Group& each) {
      return each.sum.kind == kernel.kind && each.sum.problem == kernel.problem && each.sum.tactic == kernel.tactic;
    });
    if (group == groups.end())
      group = groups.insert(group, Group{KernelInfo{kernel.kind, kernel.problem, kernel.tactic}});
    ++group->count;
    group->sum.milliseconds += kernel.milliseconds;
    group->sum.limitMilliseconds += kernel.limitMilliseconds;
    total += kernel.milliseconds;
  }
  std::ranges::stable_sort(groups, std::greater(), [](const Group& group) { return group.sum.milliseconds; });

  const auto share = [](double part, double whole) {
    return part > 0 && whole > 0 ? fmt::format("{:.1f}%", 100 * part / whole) : "-";
  };
  const auto rowOf = [&](int64_t number, const KernelInfo& kernel) {
    return Row{std::to_string(number),
               fmt::format("{:.4f}", kernel.milliseconds),
               share(kernel.milliseconds, total),
               share(kernel.limitMilliseconds, kernel.milliseconds),
               kernel.kind,
               kernel.problem,
               kernel.tactic,
               formatNodes(kernel)};
  };

  fmt::print("\nKernels ({}, {} ms in all):\n", kernels.size(), formatNumber(total));
  std::vector<Row> rows{{"#", "ms", "of total", "of peak", "kind", "problem", "tactic", "nodes"}};
  for (const KernelInfo& kernel : kernels) rows.push_back(rowOf(std::ssize(rows) - 1, kernel));
  printTable(">>>><<<<", rows);

  fmt::print("\nKernels of the same kind, problem and tactic:\n");
  rows = {{"count", "ms", "of total", "of peak", "kind", "problem", "tactic"}};
  for (const Group& group : groups) rows.push_back(rowOf(group.count, group.sum));
  printTable(">>>><<<<", rows);
}

/// The buffers must outlive the context's use of them.
std::vector<DeviceBuffer> bindInputs(const Engine& engine, Context& context, const Tensors& loaded) {
  std::vector<DeviceBuffer> buffers;
  for (const TensorInfo& input : engine.inputs()) {
    const bool isLoaded = loaded.contains(input.name);
    const Tensor tensor = isLoaded ? loaded.at(input.name) : generatedInput(input.type, context.shape(input.name));
    DeviceBuffer& buffer = buffers.emplace_back(engine.device(), tensor.byteSize());
    buffer.upload(tensor.data(), tensor.byteSize());
    context.setAddress(input.name, buffer.data());
    fmt::print("Input '{}': {} {}, {}\n", input.name, nameOf(input.type), toString(tensor.shape()),
               isLoaded ? "from its file" : (isFloat(input.type) ? "random" : "all ones"));
  }
  return buffers;
}

}  // namespace

void BenchCommand::execute(const ModelOptions& options) const {
  const Model model(options);
  const Tensors loaded = model.loadInputs(inputs);
  Shapes given = shapesOf(loaded);
  for (const auto& [name, shape] : shapes) {
    if (const Shape& first = given.emplace(name, shape).first->second; first != shape) {
      fail("--shapes gives input '{}' the shape {}, but its file has {}", name, toString(shape), toString(first));
    }
  }
  const Engine engine = model.engine(given);
  const Stream stream(engine.device());
  Context context = contextFor(engine, given);
  fmt::print("Device: {}\n", engine.device().name());
  const std::vector<DeviceBuffer> buffers = bindInputs(engine, context, loaded);

  const auto runOnce = [&] {
    context.enqueue(stream.handle());
    context.synchronize(stream.handle());
  };
  // The first run of a shape allocates, and the second may capture a CUDA graph.
  runOnce();
  runOnce();
  for (const Stopwatch warmUp; warmUp.milliseconds() < warmUpMilliseconds;) runOnce();

  std::vector<double> latencies;
  std::vector<double> enqueueTimes;
  const Stopwatch wall;
  while (std::ssize(latencies) < iterations || wall.milliseconds() < 1000 * seconds) {
    double enqueueTime = 0;
    latencies.push_back(stream.time([&] {
      const Stopwatch host;
      context.enqueue(stream.handle());
      enqueueTime = host.milliseconds();
    }));
    enqueueTimes.push_back(enqueueTime);
  }
  const double wallSeconds = wall.milliseconds() / 1000;
  context.synchronize(stream.handle());

  fmt::print("Timed {} runs over {} s\n", latencies.size(), formatNumber(wallSeconds));
  fmt::print("Throughput: {} qps\n", formatNumber(static_cast<double>(latencies.size()) / wallSeconds));
  printSummary("Latency", latencies);
  printSummary("Enqueue Time", enqueueTimes);
  if (dumpProfile) printProfile(profileKernels(context, stream));
}

}  // namespace tenon::cli
