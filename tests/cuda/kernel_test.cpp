// Every kernel template, in each of its modes: compiled without a GPU, and compared with plain loops on one.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <regex>
#include <set>

#include "cuda/backend.h"
#include "cuda/compiler.h"
#include "cuda/kernel_cases.h"
#include "cuda/kernel_spec.h"
#include "engine/compile.h"
#include "plan/constants.h"
#include "plan/memory.h"
#include "plan/tactics.h"
#include "support/thread_pool.h"

namespace tenon::cuda {
namespace {

/// Of the tactics that differ in more than their tile's width and their stages: some from all ranks.
std::vector<plan::Tactic> oneOfEachMode(const std::vector<plan::Tactic>& tactics, size_t most) {
  const std::regex sizes("x[0-9]+/[0-9]+| paired| tripled");
  std::set<std::string> modes;
  std::vector<plan::Tactic> distinct;
  for (const plan::Tactic& tactic : tactics) {
    if (modes.insert(std::regex_replace(tactic, sizes, "")).second) distinct.push_back(tactic);
  }
  if (distinct.size() <= most) return distinct;
  std::vector<plan::Tactic> chosen;
  for (size_t k = 0; k < most; ++k) chosen.push_back(distinct[k * (distinct.size() - 1) / (most - 1)]);
  return chosen;
}

bool isMma(const plan::Tactic& tactic) { return tactic.starts_with("mma "); }

/// Every mma.sync tactic, since they are few and other GPUs have nothing else; and a sample of the rest.
std::vector<plan::Tactic> sampleOf(std::vector<plan::Tactic> tactics, size_t most) {
  std::vector<plan::Tactic> chosen;
  std::ranges::copy_if(tactics, std::back_inserter(chosen), isMma);
  std::erase_if(tactics, isMma);
  std::ranges::move(oneOfEachMode(tactics, most), std::back_inserter(chosen));
  return chosen;
}

/// Runs a plan of one stage, with each buffer in an allocation of its own so that a sanitizer sees any overrun.
class Bench {
 public:
  Bench(const KernelCase& sample, plan::Backend& backend)
      : sample_(sample),
        backend_(backend),
        plan_(engine::makePlan(sample.graph, Precision::Float32, backend.target())),
        constants_(plan_, backend, plan::compileUntimed(backend, plan_.preparation, binaries_)),
        addresses_(constants_.addresses()) {
    for (size_t k = 0; k < plan_.buffers.size(); ++k) {
      const plan::Buffer& buffer = plan_.buffers[k];
      if (buffer.isConstant()) continue;
      addresses_[k] = memory_.emplace_back(Device::cuda(), plan::byteSize(buffer, sample.sizes)).data();
      if (buffer.role == plan::Buffer::Role::Input)
        memory_.back().upload(sample.inputs[buffer.index].data(), memory_.back().size());
    }
  }

  void expectEachModeRight() {
    const std::vector<plan::Step>& steps = plan_.stages[0].steps;
    std::vector<plan::KernelRequest> requests;
    for (const plan::Step& step : steps) requests.push_back({&step, backend_.tactics(step, sample_.sizes)[0]});
    for (const plan::Tactic& tactic : sampleOf(backend_.tactics(steps.back(), sample_.sizes), 24))
      requests.push_back({&steps.back(), tactic});
    const auto kernels = backend_.compile(requests, binaries_);
    std::vector<const plan::Kernel*> chosen;
    for (size_t k = 0; k < steps.size(); ++k) chosen.push_back(kernels[k].get());
    for (size_t k = steps.size(); k < kernels.size(); ++k) {
      SCOPED_TRACE(sample_.name + ": " + requests[k].tactic);
      chosen.back() = kernels[k].get();
      expectRight(run(chosen));
    }
  }

 private:
  Tensor run(const std::vector<const plan::Kernel*>& kernels) {
    const plan::Port& port = plan_.outputs[0];
    Tensor result(plan_.buffers[port.buffer].type, sym::evaluate(port.shape, sample_.sizes));
    std::memset(result.mutableData(), 0xFF, result.byteSize());
    plan::Driver& driver = backend_.driver();
    driver.upload(addresses_[port.buffer], result.data(), result.byteSize(), nullptr);
    const std::shared_ptr<void> fault = driver.allocateShared(sizeof(int32_t));
    backend_.bind(kernels, sample_.sizes)->run(addresses_, static_cast<int32_t*>(fault.get()), nullptr);
    driver.download(result.mutableData(), addresses_[port.buffer], result.byteSize(), nullptr);
    return result.converted(DataType::Float64);
  }

  void expectRight(const Tensor& result) const {
    const std::vector<double>& expected = sample_.expected;
    ASSERT_EQ(result.size(), std::ssize(expected));
    double typical = 0;
    for (const double value : expected) typical += std::abs(value) / static_cast<double>(expected.size());
    const auto actual = result.values<double>();
    std::vector<size_t> wrong;
    for (size_t k = 0; k < expected.size(); ++k) {
      if (!(std::abs(actual[k] - expected[k]) <= sample_.tolerance * (std::abs(expected[k]) + typical)))
        wrong.push_back(k);
    }
    if (!wrong.empty()) {
      ADD_FAILURE() << wrong.size() << " of " << expected.size() << " elements are wrong; " << wrong[0] << " is "
                    << actual[wrong[0]] << ", not " << expected[wrong[0]];
    }
  }

  const KernelCase& sample_;
  plan::Backend& backend_;
  plan::Binaries binaries_;
  plan::Plan plan_;
  plan::Constants constants_;
  std::vector<void*> addresses_;
  std::vector<DeviceBuffer> memory_;
};

struct Family {
  const char* name;
  std::vector<KernelCase> (*cases)();
};

class Kernels : public testing::TestWithParam<Family> {};

TEST_P(Kernels, MatchPlainLoopsInEveryMode) {
  if (deviceCount() == 0) GTEST_SKIP() << "there is no GPU";
  const auto backend = createBackend(0, {}, {});
  // A sanitizer is too slow for all cases, so a pattern can pick some.
  const char* pattern = std::getenv("TENON_KERNEL_CASES");  // NOLINT(concurrency-mt-unsafe)
  for (const KernelCase& sample : GetParam().cases()) {
    if (pattern == nullptr || std::regex_search(sample.name, std::regex(pattern)))
      Bench(sample, *backend).expectEachModeRight();
  }
}

TEST_P(Kernels, CompileForEachArchitectureWithoutSpillsOrStalls) {
  struct Job {
    std::string label;
    std::string source;
    int capability;
  };
  std::vector<Job> jobs;
  const std::vector<KernelCase> cases = GetParam().cases();
  for (size_t k = 0; k < std::min<size_t>(cases.size(), 10); ++k) {
    for (const int capability : {90, k % 2 == 0 ? 80 : 120}) {
      const int sharedKilobytes = capability == 90 ? 227 : capability == 80 ? 163 : 99;
      const Architecture architecture{capability, 132, true, sharedKilobytes * 1024};
      const plan::Plan plan = engine::makePlan(cases[k].graph, Precision::Float32, targetFor(architecture));
      const plan::Step& step = plan.stages[0].steps.back();
      std::vector<plan::Tactic> tactics;
      for (const Candidate& candidate : candidatesFor(step, architecture, cases[k].sizes))
        tactics.push_back(candidate.name);
      if (architecture.isHopper()) std::erase_if(tactics, isMma);
      for (const plan::Tactic& tactic : sampleOf(tactics, 3)) {
        const KernelSpec spec = generate(step, architecture, tactic);
        jobs.push_back({fmt::format("{}: {} for sm_{}", cases[k].name, tactic, capability), spec.source, capability});
        EXPECT_LE(spec.sharedBytes, architecture.sharedBytes) << jobs.back().label;
      }
    }
  }
  std::vector<std::string> logs(jobs.size());
  ThreadPool().forEach(std::ssize(jobs),
                       [&](int64_t k, int /*worker*/) { logs[k] = compile(jobs[k].source, jobs[k].capability).log; });
  for (size_t k = 0; k < jobs.size(); ++k) {
    EXPECT_NE(logs[k].find(" 0 bytes spill stores"), std::string::npos) << jobs[k].label << "\n" << logs[k];
    EXPECT_FALSE(std::regex_search(logs[k], std::regex("warning|Performance Loss"))) << jobs[k].label << "\n"
                                                                                     << logs[k];
  }
}

INSTANTIATE_TEST_SUITE_P(Cuda, Kernels,
                         testing::Values(Family{"Products", productCases}, Family{"Convolutions", convolutionCases},
                                         Family{"Attention", attentionCases}, Family{"Loops", loopCases},
                                         Family{"Standalone", standaloneCases}),
                         [](const auto& info) { return info.param.name; });

}  // namespace
}  // namespace tenon::cuda
