// The thread pool, alone and under concurrent and nested use.
#include "support/thread_pool.h"

#include <gtest/gtest.h>
#include <sched.h>

#include <atomic>
#include <barrier>
#include <thread>

#include "tenon/error.h"

namespace tenon {
namespace {

TEST(ThreadPool, RunsEachTaskOnceAndNeverSharesAWorker) {
  ThreadPool pool(4);
  for (int count = 0; count < 200; ++count) {
    std::vector<std::atomic<int>> runs(count);
    std::vector<std::atomic<bool>> busy(4);
    pool.forEach(count, [&](int64_t task, int worker) {
      EXPECT_FALSE(busy.at(worker).exchange(true));
      ++runs.at(task);
      busy.at(worker) = false;
    });
    for (const auto& run : runs) ASSERT_EQ(run, 1);
  }
}

TEST(ThreadPool, WakesEveryWorkerAfterTheyFellAsleep) {
  ThreadPool pool(3);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  std::barrier meeting(3);
  std::atomic<int> workers = 0;
  pool.forEach(3, [&](int64_t, int worker) {
    meeting.arrive_and_wait();
    workers |= 1 << worker;
  });
  EXPECT_EQ(workers, 0b111);
}

TEST(ThreadPool, TakesConcurrentAndNestedCalls) {
  ThreadPool pool(3);
  std::atomic<int64_t> sum = 0;
  {
    std::vector<std::jthread> callers;
    for (int caller = 0; caller < 4; ++caller) {
      callers.emplace_back([&] {
        for (int round = 0; round < 100; ++round) {
          pool.forEach(5, [&](int64_t, int) { pool.forEach(10, [&](int64_t task, int) { sum += task; }); });
        }
      });
    }
  }
  EXPECT_EQ(sum, 4 * 100 * 5 * 45);
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool(3);
  EXPECT_THROW(pool.forEach(100, [](int64_t, int) { throw Error("no"); }), Error);
  std::atomic<int> runs = 0;
  pool.forEach(100, [&](int64_t, int) { ++runs; });
  EXPECT_EQ(runs, 100);
}

TEST(ThreadPool, RefusesAnAbsurdSize) {
  EXPECT_THROW(ThreadPool(-1), Error);
  EXPECT_THROW(ThreadPool(1000000), Error);
}

TEST(ThreadPool, FollowsTheAffinityByDefault) {
  std::jthread([] {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(ThreadPool().size(), 1);
  }).join();
}

}  // namespace
}  // namespace tenon
