// The representation of expressions, shared by the files of this folder.
#pragma once

#include "symbolic/expr.h"
#include "tenon/error.h"

namespace tenon::sym {

struct ExprNode {
  /// The canonical form of a sum whose terms may be unsorted, repeated or zero.
  static Expr sum(int64_t offset, std::vector<Term> terms);

  /// An atom exactly as given, with no simplification.
  static Expr atom(Kind kind, std::vector<Expr> operands);

  static Expr intern(ExprNode node);

  static const ExprNode& of(const Expr& expr) { return *expr.node_; }

  Kind kind = Kind::Sum;
  int id = 0;
  std::string name = {};
  std::vector<Expr> operands = {};
  int64_t offset = 0;
  /// Highest degree first, in an order that multiplication keeps, which long division needs.
  std::vector<Term> terms = {};
  Range range = {};
  uint64_t hash = 0;
  uint64_t axes = 0;
  int symbolCount = 0;
  int64_t length = 1;
};

/// A total order that is the same in every process.
bool precedes(const Expr& a, const Expr& b);

/// The range of a node, from those of its parts.
Range rangeOf(const ExprNode& node);

/// The distinct atoms that the terms of `expr` are made of.
std::vector<Expr> atomsOf(const Expr& expr);

/// dividend == quotient * divisor + remainder.
struct Division {
  Expr quotient;
  Expr remainder;
};

/// Polynomial long division: no term of the remainder is a multiple of the divisor's leading term.
Division longDivide(const Expr& dividend, const Expr& divisor);

struct Overflow : Error {
  using Error::Error;
};

/// Both throw Overflow.
int64_t checkedAdd(int64_t a, int64_t b);
int64_t checkedMul(int64_t a, int64_t b);
int64_t floorDivide(int64_t a, int64_t b);

}  // namespace tenon::sym
