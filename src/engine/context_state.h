// What a context remembers between calls.
#pragma once

#include "engine/executor.h"

namespace tenon {

class Context::State {
 public:
  State(std::shared_ptr<const Engine::State> engine, size_t profile);

  void setShape(size_t input, const Shape& shape);

  /// The symbols' values for the input shapes. Throws if a shape is missing or breaks one of the model's rules.
  sym::Bindings& sizes();

  void enqueue(std::span<const engine::Destination> from, std::span<const engine::Destination> to, StreamHandle stream,
               std::vector<KernelInfo>* times = nullptr);

  const std::shared_ptr<const Engine::State> engine;
  const size_t profile;
  engine::Executor executor;
  std::vector<std::optional<Shape>> shapes;
  std::vector<engine::Destination> inputs;
  std::vector<engine::Destination> outputs;
  /// Whether the sizes that depend on data are those of a run with the current input shapes.
  bool hasRun = false;

  /// For Context::run.
  std::vector<engine::GrowingBuffer> staging;
  std::shared_ptr<void> stream;

 private:
  std::optional<sym::Bindings> sizes_;
};

}  // namespace tenon
