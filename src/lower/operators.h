// The operator table. Each family's file lists its own operators, beside the functions that lower them.
#pragma once

#include "lower/node.h"

namespace tenon::lower {

/// The newest version of the standard operator set whose meaning the table follows.
inline constexpr int64_t newestOpset = 29;

enum class Precision : uint8_t {
  AsGiven,
  /// 16-bit float inputs arrive as float32, and the first result is cast to the type that the first input had.
  Widened,
};

struct Operator {
  /// The type, after "domain::" unless it is a standard operator.
  std::string_view name;
  /// A word for each input: any, number, float, integer, index (int32 or int64), bool, same (as the first input),
  /// sequence, or value (which need not be a tensor). "?" after it marks an optional input, and "*" one that repeats.
  std::string_view inputs;
  std::variant<Value (*)(Node&), Values (*)(Node&)> function;
  Precision precision = Precision::AsGiven;
  /// What a user should know about its limits.
  std::string_view note = {};
};

using Operators = std::vector<Operator>;

struct Family {
  std::string_view title;
  Operators operators;
};

Operators activationOperators();
Operators attentionOperators();
Operators controlOperators();
Operators convolutionOperators();
Operators creationOperators();
Operators detectionOperators();
Operators elementwiseOperators();
Operators indexingOperators();
Operators loopOperators();
Operators matrixOperators();
Operators microsoftOperators();
Operators normalizationOperators();
Operators orderingOperators();
Operators packingOperators();
Operators poolingOperators();
Operators quantizationOperators();
Operators recurrentOperators();
Operators reductionOperators();
Operators resamplingOperators();
Operators scatterOperators();
Operators sequenceOperators();
Operators shapeOperators();
Operators signalOperators();

const std::vector<Family>& operatorFamilies();

/// As Operator::name.
std::string operatorNameOf(const tenon::Node& node);

/// Null if Tenon lacks it.
const Operator* findOperator(const tenon::Node& node);

/// Checks the node against its operator's entry, and returns its outputs.
Values lowerNode(const tenon::Node& node, Scope& scope, const Environment& environment, const Network& network);

using Attributes = decltype(tenon::Node::attributes);

/// The outputs of another operator, as a part of `parent`.
Values lowerAs(const Node& parent, std::string_view type, Node::Inputs inputs, Attributes attributes = {});

}  // namespace tenon::lower
