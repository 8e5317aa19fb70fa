#include "cuda/backend.h"

#include <mutex>

#include "cuda/compiler.h"
#include "cuda/launch_list.h"
#include "support/log.h"
#include "support/thread_pool.h"

namespace tenon::cuda {
namespace {

class Backend final : public plan::Backend {
 public:
  Backend(Gpu& gpu, const BuildConfig& config, const RuntimeOptions& options)
      : gpu_(gpu),
        architecture_(gpu.architecture()),
        progress_(options.progress),
        launching_{options.cudaGraphs, options.dependentLaunch && architecture_.hasDependentLaunch()} {
    architecture_.tf32 = config.tf32;
  }

  plan::Driver& driver() const override { return gpu_; }
  plan::Target target() const override { return targetFor(architecture_); }

  std::vector<plan::Tactic> tactics(const plan::Step& step, const sym::Bindings& sizes) const override {
    std::vector<plan::Tactic> names;
    for (Candidate& candidate : candidatesFor(step, architecture_, sizes)) names.push_back(std::move(candidate.name));
    return names;
  }

  std::vector<std::shared_ptr<plan::Kernel>> compile(std::span<const plan::KernelRequest> requests,
                                                     plan::Binaries& binaries) override {
    std::vector<std::shared_ptr<plan::Kernel>> kernels;
    std::map<std::pair<std::string, plan::Tactic>, std::shared_ptr<Function>> functions;
    std::vector<std::pair<const plan::KernelRequest*, Function*>> distinct;
    std::string text;
    for (const plan::KernelRequest& request : requests) {
      if (&request == requests.data() || request.step != (&request - 1)->step) text = plan::toString(*request.step);
      std::shared_ptr<Function>& function = functions[{text, request.tactic}];
      if (function == nullptr) distinct.emplace_back(&request, (function = std::make_shared<Function>()).get());
      kernels.push_back(std::make_shared<Kernel>(*request.step, function));
    }

    std::mutex mutex;
    size_t done = 0;
    ThreadPool().forEach(static_cast<int64_t>(distinct.size()), [&](int64_t task, int /*worker*/) {
      const auto& [request, function] = distinct[task];
      function->spec = generate(*request->step, architecture_, request->tactic);
      function->binaryKey = binaryKey(function->spec.source, architecture_.capability);
      std::unique_lock lock(mutex);
      if (!binaries.contains(function->binaryKey)) {
        lock.unlock();
        std::string binary = compileCached(function->spec.source, architecture_.capability);
        lock.lock();
        binaries.emplace(function->binaryKey, std::move(binary));
      }
      load(*function, binaries.at(function->binaryKey));
      if (progress_) progress_("compiling kernels", ++done, distinct.size());
    });
    return kernels;
  }

  std::vector<std::string> binariesOf(const plan::Kernel& kernel) const override {
    return {static_cast<const Kernel&>(kernel).function->binaryKey};
  }

  std::unique_ptr<plan::LaunchList> bind(std::span<const plan::Kernel* const> kernels,
                                         const sym::Bindings& sizes) const override {
    return std::make_unique<LaunchList>(gpu_, kernels, sizes, launching_);
  }

 private:
  void load(Function& function, const std::string& binary) const {
    constexpr std::string_view doing = "loading a kernel";
    const Gpu::Scope scope(gpu_);
    const KernelSpec& spec = function.spec;
    CUmodule module = nullptr;
    check(api().cuModuleLoadData(&module, binary.data()), doing);
    function.module = gpu_.own(module, api().cuModuleUnload);
    check(api().cuModuleGetFunction(&function.handle, module, "run"), doing);
    check(api().cuFuncSetAttribute(function.handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, spec.sharedBytes),
          doing);
    // Kernels can overlap on a multiprocessor only if they agree on how its memory is divided.
    if (architecture_.isHopper()) {
      check(api().cuFuncSetAttribute(function.handle, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                                     CU_SHAREDMEM_CARVEOUT_MAX_SHARED),
            doing);
    }
    if (spec.persistentBlocks == 0) return;
    int clusters = architecture_.multiprocessors * spec.persistentBlocks / spec.clusterSize;
    if (spec.clusterSize > 2) {
      const CUlaunchConfig launch{static_cast<unsigned>(spec.clusterSize), 1, 1,
                                  static_cast<unsigned>(spec.threads),     1, 1,
                                  static_cast<unsigned>(spec.sharedBytes)};
      check(api().cuOccupancyMaxActiveClusters(&clusters, function.handle, &launch), doing);
    }
    function.residentClusters = std::max(clusters, 1);
  }

  Gpu& gpu_;
  Architecture architecture_;
  ProgressHandler progress_;
  LaunchList::Options launching_;
};

}  // namespace

int deviceCount() {
  static const int count = [] {
    int found = 0;
    try {
      check(api().cuDeviceGetCount(&found), "counting the GPUs");
    } catch (const Error& error) {
      report(Severity::Verbose, "no GPU: {}", error.what());
    }
    return found;
  }();
  return count;
}

plan::Driver& driver(int index) { return Gpu::at(index); }

std::unique_ptr<plan::Backend> createBackend(int index, const BuildConfig& config, const RuntimeOptions& options) {
  return std::make_unique<Backend>(Gpu::at(index), config, options);
}

}  // namespace tenon::cuda
