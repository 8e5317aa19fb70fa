// Remembers the results of a pure function of expressions. The layers of a model ask the same questions over and over.
#pragma once

#include <algorithm>

#include "support/hash.h"
#include "symbolic/expr.h"

namespace tenon::sym {

/// Holds a bounded number of results, and forgets one when another takes its place. Each thread needs its own.
template <typename Result>
class Memo {
 public:
  /// The result for `first` and `rest`. `compute` may use the memo too.
  template <typename Compute>
  Result recall(const Expr& first, std::span<const Expr> rest, Compute compute) {
    Hasher hasher;
    hasher.add(first.hash());
    for (const Expr& expr : rest) hasher.add(expr.hash());
    std::unique_ptr<Entry>& entry = entries_[hasher.value() % capacity];
    if (entry == nullptr || entry->first != first || !std::ranges::equal(entry->rest, rest)) {
      entry = std::make_unique<Entry>(Entry{first, {rest.begin(), rest.end()}, compute()});
    }
    return entry->result;
  }

 private:
  static constexpr size_t capacity = 8192;

  struct Entry {
    Expr first;
    std::vector<Expr> rest;
    Result result;
  };

  std::vector<std::unique_ptr<Entry>> entries_{capacity};
};

}  // namespace tenon::sym
