// A shared library that is opened at run time, and stays open.
#pragma once

#include <dlfcn.h>

#include <string>
#include <vector>

#include "support/error.h"

/// A name as a string, after the macros that give CUDA's functions their versions.
#define TENON_SYMBOL_NAME(function) #function

namespace tenon::cuda {

class Library {
 public:
  /// Opens the first candidate that can be opened. `remedy` ends every error.
  Library(const std::vector<std::string>& candidates, std::string remedy) : remedy_(std::move(remedy)) {
    for (size_t k = 0; k < candidates.size() && handle_ == nullptr; ++k)
      handle_ = dlopen(candidates[k].c_str(), RTLD_NOW);
    if (handle_ == nullptr) fail("cannot open {}; {}", candidates[0], remedy_);
  }

  template <typename Function>
  void find(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name));
    if (function == nullptr) fail("the CUDA library lacks {}; {}", name, remedy_);
  }

 private:
  void* handle_ = nullptr;
  std::string remedy_;
};

}  // namespace tenon::cuda
