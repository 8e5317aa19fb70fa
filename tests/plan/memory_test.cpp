// The arena's planner, and the lifetimes that it is given.
#include "plan/memory.h"

#include "graphs.h"

namespace tenon::test {
namespace {

using plan::Lifetime;

TEST(Arena, BuffersThatAreAliveTogetherNeverOverlap) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    std::vector<Lifetime> lifetimes;
    std::vector<size_t> bytes;
    for (size_t step = 0; lifetimes.size() < 40; step += random() % 3) {
      lifetimes.push_back({lifetimes.size(), step, random() % 20 == 0 ? SIZE_MAX : step + random() % 9});
      bytes.push_back(random() % (size_t{1} << random() % 16));
    }
    const plan::Arena arena = plan::planArena(lifetimes, bytes);
    for (size_t a = 0; a < lifetimes.size(); ++a) {
      ASSERT_EQ(arena.offsets[a] % plan::arenaAlignment, 0) << seed;
      ASSERT_LE(arena.offsets[a] + bytes[a], arena.bytes) << seed;
      for (size_t b = a + 1; b < lifetimes.size() && lifetimes[b].first <= lifetimes[a].last; ++b) {
        ASSERT_TRUE(arena.offsets[a] + bytes[a] <= arena.offsets[b] || arena.offsets[b] + bytes[b] <= arena.offsets[a])
            << "seed " << seed << ": " << a << " and " << b;
      }
    }
  }
}

TEST(Arena, AChainNeedsRoomForTwo) {
  std::vector<Lifetime> lifetimes;
  for (size_t step = 0; step < 100; ++step) lifetimes.push_back({step, step, step + 1});
  EXPECT_EQ(plan::planArena(lifetimes, std::vector<size_t>(100, 1024)).bytes, 2048);
}

TEST(Arena, JoinsNeighbouringGaps) {
  const std::vector<Lifetime> lifetimes{{0, 0, 1}, {1, 0, 2}, {2, 0, 1}, {3, 0, 9}, {4, 3, 9}};
  EXPECT_EQ(plan::planArena(lifetimes, std::vector<size_t>{256, 256, 256, 256, 768}).bytes, 1024);
}

TEST(Lifetimes, RunFromTheWriterToTheLastReader) {
  Sketch sketch;
  Value first = sketch.linear(sketch.floats({anySize(), 16}), 16);
  Value third = sketch.linear(sketch.linear(first, 16), 16);
  const std::vector<Lifetime> lifetimes =
      findLifetimes(planOf(sketch.returning({sketch.product(third, first)})), cpuTarget())[0];
  std::string spans;
  for (const Lifetime& lifetime : lifetimes) spans += fmt::format("{}-{} ", lifetime.first, lifetime.last);
  EXPECT_EQ(spans, "0-3 1-2 2-3 ");
}

TEST(Lifetimes, AResidualSumTakesOverItsStreamOnlyWhereKernelsMayUpdateInPlace) {
  Sketch sketch;
  Value stream = sketch.linear(sketch.floats({anySize(), 16}), 16);
  Value sum = sketch.plus(stream, sketch.linear(sketch.linear(stream, 16), 16));
  const plan::Plan plan = planOf(sketch.returning({sketch.linear(sum, 16)}));
  EXPECT_EQ(findLifetimes(plan, cpuTarget())[0].at(2).overwrites, std::nullopt);

  const std::vector<Lifetime> lifetimes = findLifetimes(plan, {.updatesInPlace = true})[0];
  const plan::Arena arena = plan::planArena(lifetimes, std::vector<size_t>(3, 256));
  EXPECT_EQ(arena.offsets, (std::vector<size_t>{0, 256, 0}));
}

}  // namespace
}  // namespace tenon::test
