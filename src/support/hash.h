// A hash of a few integers that is the same in every process, for tables and canonical orders.
#pragma once

#include <cstdint>

namespace tenon {

class Hasher {
 public:
  template <typename Integer>
  Hasher& add(Integer value) {
    state_ = (state_ ^ static_cast<uint64_t>(value)) * 0x9E3779B97F4A7C15U;
    state_ ^= state_ >> 29;
    return *this;
  }

  uint64_t value() const { return state_; }

 private:
  uint64_t state_ = 0x243F6A8885A308D3U;
};

}  // namespace tenon
