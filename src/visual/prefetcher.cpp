// All the tasks are one parallel loop, which a thread of its own runs.
#include "visual/prefetcher.h"

namespace tenon::visual {

Prefetcher::Prefetcher(ThreadPool& pool, std::vector<size_t> taskCounts, size_t buffers, Task task)
    : task_(std::move(task)), unfinished_(std::move(taskCounts)), admitted_(buffers) {
  std::vector<std::pair<size_t, size_t>> tasks;
  for (size_t batch = 0; batch < unfinished_.size(); ++batch) {
    for (size_t index = 0; index < unfinished_[batch]; ++index) tasks.emplace_back(batch, index);
  }
  thread_ = std::thread([this, &pool, tasks = std::move(tasks)] {
    pool.forEach(std::ssize(tasks), [&](int64_t k, int worker) { perform(tasks[k].first, tasks[k].second, worker); });
  });
}

Prefetcher::~Prefetcher() {
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void Prefetcher::await(size_t batch) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return unfinished_[batch] == 0 || stopped_; });
  if (error_) std::rethrow_exception(error_);
}

void Prefetcher::release() {
  const std::lock_guard lock(mutex_);
  ++admitted_;
  changed_.notify_all();
}

void Prefetcher::perform(size_t batch, size_t task, int worker) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return batch < admitted_ || stopped_; });
  if (stopped_) return;
  lock.unlock();
  std::exception_ptr error;
  try {
    task_(batch, task, worker);
  } catch (...) {
    error = std::current_exception();
  }
  lock.lock();
  if (error && !stopped_) {
    error_ = error;
    stopped_ = true;
  }
  if (--unfinished_[batch] == 0 || stopped_) changed_.notify_all();
}

}  // namespace tenon::visual
