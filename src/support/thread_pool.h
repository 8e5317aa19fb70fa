// A pool of threads for parallel loops.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>

namespace tenon {

/// The cores that the process's affinity and control group allow.
int availableCores();

class ThreadPool {
 public:
  /// `threads` counts the caller. Zero means availableCores().
  explicit ThreadPool(int threads = 0);
  ~ThreadPool();

  int size() const;

  /// Calls body(task, worker) for each task in [0, count), and rethrows the first exception. Within one call, no two
  /// threads share a `worker`, which is below size(). Any number of threads may call it at once.
  void forEach(int64_t count, const std::function<void(int64_t task, int worker)>& body);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace tenon
