// The part of the executor that runs loops, and finds memory for what their iterations write.
#include "engine/executor.h"

namespace tenon::engine {

std::byte* GrowingBuffer::extend(plan::Driver& driver, size_t bytes, size_t kept, StreamHandle stream) {
  if (bytes <= bytes_ || kept == 0) return reserve(driver, bytes);
  std::vector<std::byte> contents(kept);
  driver.download(contents.data(), memory_.get(), kept, stream);
  std::byte* grown = reserve(driver, 2 * bytes);
  driver.upload(grown, contents.data(), kept, stream);
  return grown;
}

void Executor::iterate(const plan::Loop& loop, const Run& run) {
  const plan::Block& body = loop.body;
  const size_t carried = loop.carried.size();
  std::vector<std::pair<int, int64_t>> changes;
  const auto carry = [&](bool isFirst) {
    // One value's next size may be written in another's present one, so all are found before any is set.
    changes.clear();
    for (size_t k = 0; k < carried; ++k) {
      const plan::Loop::Carried& value = loop.carried[k];
      addresses_[value.current] = addresses_[loop.results[k]] = addresses_[isFirst ? value.initial : body.results[k]];
      for (size_t axis = 0; axis < value.shape.size(); ++axis) {
        if (value.shape[axis] == value.initialShape[axis]) continue;
        const sym::Dims& next = isFirst ? value.initialShape : body.shapes[k];
        changes.emplace_back(value.shape[axis].id(), next[axis].evaluate(run.sizes));
      }
    }
    for (const auto& [symbol, size] : changes) run.sizes[symbol] = size;
  };

  carry(true);
  const int64_t limit = loop.limit.evaluate(run.sizes);
  int64_t count = 0;
  for (bool proceeds = true; proceeds && count < limit; ++count) {
    for (size_t k = 0; k < body.results.size(); ++k) {
      IteratedState& state = iterated_[body.results[k]];
      state.loop = &loop;
      state.iteration = count;
      state.rowShape = k < carried ? nullptr : &body.shapes[k];
    }
    runStages(body.stages, run);
    proceeds = loop.proceeds.evaluate(run.sizes) != 0;
    carry(false);
  }
  for (size_t k = carried; k < body.results.size(); ++k) {
    addresses_[loop.results[k]] = iterated_[body.results[k]].memory[0].reserve(driver_, 0);
  }
  if (loop.count != loop.limit) run.sizes[loop.count.id()] = count;
}

void Executor::placeIterated(size_t buffer, const Run& run) {
  IteratedState& state = iterated_.at(buffer);
  const plan::Buffer& described = engine_.plan.buffers[buffer];
  if (state.rowShape == nullptr) {
    addresses_[buffer] = state.memory.at(state.iteration % 2).reserve(driver_, plan::byteSize(described, run.sizes));
    return;
  }
  const Shape shape = sym::evaluate(*state.rowShape, run.sizes);
  if (state.iteration == 0) state.firstShape = shape;
  if (shape != state.firstShape) {
    fail("node '{}': a scan output has the shape {} in the first iteration, but {} in a later one",
         state.loop->origins.at(0), toString(state.firstShape), toString(shape));
  }
  const auto bytesOf = [&](int64_t rows) {
    return plan::byteSize({described.role, described.type, ir::rowLength(sym::toDims(shape)) * rows}, {});
  };
  const int64_t rows = state.loop->proceeds == 1 ? state.loop->limit.evaluate(run.sizes) : state.iteration + 1;
  const size_t kept = bytesOf(state.iteration);
  addresses_[buffer] = state.memory[0].extend(driver_, bytesOf(rows), kept, run.stream) + kept;
}

}  // namespace tenon::engine
