// The pool: one loop at a time, whose tasks the caller and the workers claim from a shared counter.
#include "support/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <filesystem>
#include <fstream>
#include <limits>
#include <mutex>
#include <thread>
#include <vector>

#include "support/error.h"

namespace tenon {
namespace {

constexpr int maxThreads = 4096;

/// The cores' worth of time that a control group grants, by version 2's file or version 1's pair.
int64_t coresOfGroup(const std::filesystem::path& group) {
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
    std::ifstream(group / "cpu.cfs_quota_us") >> quota;
    std::ifstream(group / "cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? (quota + period - 1) / period : std::numeric_limits<int64_t>::max();
}

/// A condition that threads wait for: by spinning, since the next step is usually microseconds away, then asleep.
class Signal {
 public:
  template <typename Condition>
  void await(Condition holds) {
    constexpr std::chrono::microseconds patience{100};
    const auto start = std::chrono::steady_clock::now();
    while (!holds()) {
      if (std::chrono::steady_clock::now() - start < patience) continue;
      std::unique_lock lock(mutex_);
      ++sleepers_;
      wakeUp_.wait(lock, holds);
      --sleepers_;
      return;
    }
  }

  /// Follows a sequentially consistent write that may have made the condition true.
  void notify() {
    if (sleepers_ == 0) return;
    { const std::lock_guard lock(mutex_); }
    wakeUp_.notify_all();
  }

 private:
  std::atomic<int> sleepers_ = 0;
  std::mutex mutex_;
  std::condition_variable wakeUp_;
};

struct ParallelLoop {
  void work(int worker) {
    for (int64_t task = next++; task < count; task = next++) {
      try {
        body(task, worker);
      } catch (...) {
        if (!failed.exchange(true)) error = std::current_exception();
        next = count;
      }
    }
  }

  const int64_t count;
  const std::function<void(int64_t, int)>& body;
  alignas(64) std::atomic<int64_t> next = 0;
  std::atomic<bool> failed = false;
  std::exception_ptr error = {};
};

}  // namespace

int availableCores() {
  int64_t cores = std::max(1U, std::thread::hardware_concurrency());
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cores = CPU_COUNT(&allowed);

  // Each line is "hierarchy:controllers:/path", and the limits of all the ancestors hold too.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string id, controllers, path;
       std::getline(groups, id, ':') && std::getline(groups, controllers, ':') && std::getline(groups, path);) {
    std::filesystem::path group = std::filesystem::path("/sys/fs/cgroup") / controllers;
    cores = std::min(cores, coresOfGroup(group));
    for (const auto& part : std::filesystem::path(path).relative_path()) {
      cores = std::min(cores, coresOfGroup(group /= part));
    }
  }
  return static_cast<int>(cores);
}

struct ThreadPool::State {
  ~State() {
    stopping = true;
    ++generation;
    started.notify();
    for (std::thread& thread : threads) thread.join();
  }

  void serve(int worker) {
    for (uint64_t seen = 0; !stopping;) {
      started.await([&] { return generation != seen || stopping; });
      seen = generation;
      // A worker announces itself before it looks, so the caller waits only for those that saw its loop.
      ++visitors;
      if (ParallelLoop* loop = current) loop->work(worker);
      if (--visitors == 0) finished.notify();
    }
  }

  std::vector<std::thread> threads;
  std::atomic<bool> taken = false;
  alignas(64) std::atomic<uint64_t> generation = 0;
  std::atomic<ParallelLoop*> current = nullptr;
  std::atomic<bool> stopping = false;
  alignas(64) std::atomic<int> visitors = 0;
  Signal started;
  Signal finished;
};

ThreadPool::ThreadPool(int threads) : state_(std::make_unique<State>()) {
  if (threads < 0 || threads > maxThreads) fail("the thread count must be from 0 to {}, not {}", maxThreads, threads);
  if (threads == 0) threads = availableCores();
  for (int worker = 1; worker < threads; ++worker) state_->threads.emplace_back(&State::serve, state_.get(), worker);
}

ThreadPool::~ThreadPool() = default;

int ThreadPool::size() const { return static_cast<int>(state_->threads.size()) + 1; }

void ThreadPool::forEach(int64_t count, const std::function<void(int64_t, int)>& body) {
  State& state = *state_;
  // A nested or concurrent call finds every core busy already, so it loses nothing by running on its own thread.
  if (count <= 1 || state.threads.empty() || state.taken.exchange(true)) {
    for (int64_t task = 0; task < count; ++task) body(task, 0);
    return;
  }
  ParallelLoop loop{count, body};
  state.current = &loop;
  ++state.generation;
  state.started.notify();
  loop.work(0);
  state.current = nullptr;
  state.finished.await([&] { return state.visitors == 0; });
  state.taken = false;
  if (loop.error) std::rethrow_exception(loop.error);
}

}  // namespace tenon
