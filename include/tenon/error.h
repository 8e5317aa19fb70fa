// The exception that Tenon's native API throws.
#pragma once

#include <stdexcept>

namespace tenon {

/// A refusal or a failure. The message names the file, tensor or node, the rule and the actual values.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace tenon
