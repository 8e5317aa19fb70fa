// Puts each row of the updates into the result, a thread for each element.
#pragma once

#include "cuda/kernels/common.cuh"

namespace tenon {

template <typename Config, typename Bits, typename Element>
TENON_INLINE void combineAtomically(Element* target, Element value) {
  auto* word = reinterpret_cast<Bits*>(target);
  if constexpr (Config::adds && scalar::isReal<Element>) {
    atomicAdd(target, value);
  } else if constexpr (Config::adds) {
    atomicAdd(word, static_cast<Bits>(value));
  } else {
    Bits seen = *word;
    while (true) {
      Element element;
      memcpy(&element, &seen, sizeof seen);
      element = Config::combine(element, value);
      Bits wanted;
      memcpy(&wanted, &element, sizeof wanted);
      const Bits found = atomicCAS(word, seen, wanted);
      if (found == seen) return;
      seen = found;
    }
  }
}

template <typename Config, typename Program, typename Arguments>
TENON_INLINE void scatter(const Arguments& arguments) {
  releaseSuccessor();
  awaitPredecessor();
  const int item = blockIdx.x * Config::threads + threadIdx.x;
  if (item >= Config::items(arguments)) return;
  const int update = item / Config::width(arguments);
  const int column = item % Config::width(arguments);
  const int64_t row = *Config::rows(arguments, {update});
  if (row < 0 || row >= Config::height(arguments)) {
    *arguments.fault = arguments.faultCode;
    return;
  }
  auto* target = Config::result(arguments, {static_cast<int>(row), column});
  const auto value = *Config::updates(arguments, {update, column});
  if constexpr (Config::replaces) {
    *target = value;
  } else if constexpr (sizeof value == 4) {
    combineAtomically<Config, uint32_t>(target, value);
  } else {
    combineAtomically<Config, uint64_t>(target, value);
  }
}

}  // namespace tenon
