// Halves the size of an engine that may use 16-bit floats.
#pragma once

#include "tenon/config.h"
#include "tenon/network.h"

namespace tenon::engine {

/// The network with each large FP32 weight that only products and convolutions read stored in 16 bits, behind a Cast.
Network narrowWeights(Network network, Precision precision);

}  // namespace tenon::engine
