// The CPU's driver, back end and launch lists.
#include "cpu/backend.h"

#include <sys/mman.h>

#include <chrono>
#include <cstdlib>

#include "cpu/kernel.h"

namespace tenon::cpu {
namespace {

class Driver : public plan::Driver {
 public:
  std::string name() const override { return "CPU"; }
  bool isHost() const override { return true; }
  plan::Peak peak(DataType /*type*/) const override { return {}; }

  std::shared_ptr<void> allocate(size_t bytes) override {
    // Huge pages save most of the page faults of a load, and of the TLB misses of streaming through weights.
    constexpr size_t hugePage = size_t{2} << 20;
    void* memory = nullptr;
    if (posix_memalign(&memory, bytes >= hugePage ? hugePage : 256, std::max<size_t>(bytes, 1)) != 0) {
      fail("out of memory: could not allocate {} bytes on the CPU", bytes);
    }
    if (bytes >= hugePage) madvise(memory, bytes / hugePage * hugePage, MADV_HUGEPAGE);
    return {memory, std::free};
  }

  std::shared_ptr<void> allocateShared(size_t bytes) override { return allocate(bytes); }

  void upload(void* to, const void* from, size_t bytes, StreamHandle /*stream*/) override {
    if (bytes > 0) std::memcpy(to, from, bytes);
  }

  void copy(void* to, const void* from, size_t bytes, StreamHandle stream) override { upload(to, from, bytes, stream); }

  void download(void* to, const void* from, size_t bytes, StreamHandle stream) override {
    upload(to, from, bytes, stream);
  }

  std::shared_ptr<void> createStream() override { return nullptr; }
  void synchronize(StreamHandle /*stream*/) override {}

  double time(StreamHandle /*stream*/, const std::function<void()>& enqueue) override {
    const auto start = std::chrono::steady_clock::now();
    enqueue();
    return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  }
};

class LaunchList : public plan::LaunchList {
 public:
  LaunchList(std::vector<std::unique_ptr<Job>> jobs, std::shared_ptr<ThreadPool> pool)
      : jobs_(std::move(jobs)), pool_(std::move(pool)) {
    for (const auto& job : jobs_) scratchBytes_ = std::max(scratchBytes_, job->scratchBytes());
    scratch_ = driver().allocate(scratchBytes_ * static_cast<size_t>(pool_->size()));
  }

  void run(std::span<void* const> addresses, int32_t* fault, StreamHandle /*stream*/) override {
    int32_t number = 0;
    for (const auto& job : jobs_) {
      ++number;
      const auto runTask = [&](int64_t task, int worker) {
        std::byte* scratch = static_cast<std::byte*>(scratch_.get()) + static_cast<size_t>(worker) * scratchBytes_;
        job->run(task, {addresses, scratch, fault, number});
      };
      // A std::function holds a reference without allocating.
      pool_->forEach(job->taskCount(), std::cref(runTask));
    }
  }

 private:
  std::vector<std::unique_ptr<Job>> jobs_;
  std::shared_ptr<ThreadPool> pool_;
  /// For each worker.
  size_t scratchBytes_ = 0;
  std::shared_ptr<void> scratch_;
};

struct Method {
  std::string_view tactic;
  KernelFactory* make;
};

Method methodOf(const plan::Step& step) {
  if (std::holds_alternative<ir::Map>(step.primitive)) return {"tiles", makeLoopKernel};
  if (std::holds_alternative<ir::Attention>(step.primitive)) return {"blocked", makeAttentionKernel};
  if (ir::Node{step.primitive}.standsAlone()) return {"serial", makeStandaloneKernel};
  return {"onednn", makeProductKernel};
}

bool runs(const ir::Node& node) {
  return computedType(node.inputs[0]->type) == DataType::Float32 && (!node.is<ir::Conv>() || runsConvolution(node));
}

class Backend : public plan::Backend {
 public:
  explicit Backend(int threads) : pool_(std::make_shared<ThreadPool>(threads)) {}

  plan::Driver& driver() const override { return cpu::driver(); }
  plan::Target target() const override { return {.runs = runs}; }

  std::vector<plan::Tactic> tactics(const plan::Step& step, const sym::Bindings& /*sizes*/) const override {
    return {plan::Tactic(methodOf(step).tactic)};
  }

  std::vector<std::shared_ptr<plan::Kernel>> compile(std::span<const plan::KernelRequest> requests,
                                                     plan::Binaries& /*binaries*/) override {
    std::vector<std::shared_ptr<plan::Kernel>> kernels;
    for (const plan::KernelRequest& request : requests) {
      const Method method = methodOf(*request.step);
      if (request.tactic != method.tactic) fail("the CPU has no tactic '{}' for this kernel", request.tactic);
      kernels.push_back(method.make(*request.step, pool_));
    }
    return kernels;
  }

  std::unique_ptr<plan::LaunchList> bind(std::span<const plan::Kernel* const> kernels,
                                         const sym::Bindings& sizes) const override {
    std::vector<std::unique_ptr<Job>> jobs;
    for (const plan::Kernel* kernel : kernels) jobs.push_back(static_cast<const Kernel*>(kernel)->bind(sizes));
    return std::make_unique<LaunchList>(std::move(jobs), pool_);
  }

 private:
  std::shared_ptr<ThreadPool> pool_;
};

}  // namespace

plan::Driver& driver() {
  static Driver instance;
  return instance;
}

std::unique_ptr<plan::Backend> createBackend(int threads) { return std::make_unique<Backend>(threads); }

}  // namespace tenon::cpu
