// The weights of a plan on its device, and the values that are computed from them at load.
#pragma once

#include "plan/backend.h"

namespace tenon::plan {

class Constants {
 public:
  /// Uploads the weights, runs the plan's preparation, and keeps only what its stages read.
  Constants(const Plan& plan, Backend& backend, std::span<const std::shared_ptr<Kernel>> preparation);

  /// By buffer number; null for buffers that are not constant.
  const std::vector<void*>& addresses() const { return addresses_; }

  /// Lets a step's kernels take their own copies, and frees what nothing else reads.
  void share(const Step& step, std::span<const std::shared_ptr<Kernel>> kernels);

  size_t bytes() const { return bytes_; }

 private:
  void materialize(size_t buffer);
  void dropReader(size_t buffer);

  const Plan& plan_;
  Driver& driver_;
  std::vector<void*> addresses_;
  std::vector<std::shared_ptr<const void>> owners_;
  std::vector<size_t> readers_;
  size_t bytes_ = 0;
};

}  // namespace tenon::plan
