// Prepares batches on a pool of threads, ahead of the one thread that consumes them.
#pragma once

#include <condition_variable>
#include <thread>
#include <vector>

#include "support/thread_pool.h"

namespace tenon::visual {

/// Threads move on to the next batch as soon as it has a buffer, so one slow task leaves no core idle.
class Prefetcher {
 public:
  using Task = std::function<void(size_t batch, size_t task, int worker)>;

  /// Starts the tasks, in order. Those of a batch wait until the batch that is `buffers` before it has been released.
  Prefetcher(ThreadPool& pool, std::vector<size_t> taskCounts, size_t buffers, Task task);
  /// Waits for the tasks that have started, and drops the rest.
  ~Prefetcher();

  /// Waits for a batch's tasks. Rethrows if any task has failed.
  void await(size_t batch);
  /// Gives up the oldest batch's buffer.
  void release();

 private:
  void perform(size_t batch, size_t task, int worker);

  Task task_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<size_t> unfinished_;
  /// The batches before this one may be prepared.
  size_t admitted_;
  bool stopped_ = false;
  std::exception_ptr error_;
  std::thread thread_;
};

}  // namespace tenon::visual
