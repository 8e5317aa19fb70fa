// The sliding window that convolutions and pools share.
#pragma once

#include "lower/node.h"

namespace tenon::lower {

/// Each member has an entry for each spatial axis.
struct Window {
  /// Reads the strides, dilations and explicit pads.
  Window(const Node& node, Dims kernel);

  /// Settles the pads and positions for an input of that spatial shape.
  void slideOver(const Node& node, const Dims& input);

  size_t rank() const { return kernel.size(); }
  /// The distance from the first tap to just past the last.
  Expr extent(size_t axis) const { return (kernel[axis] - 1) * geometry.dilations[axis] + 1; }
  /// Sets both pads of an axis, with an odd one going after if `upper`.
  void sharePadding(size_t axis, const Expr& total, bool upper);

  Dims kernel;
  ir::Conv geometry;
  Dims padsAfter;
  Dims positions;
};

/// The attribute "auto_pad".
std::string_view autoPadOf(const Node& node);

/// An attribute with `count` values, each at least `least`, which is also their default.
Shape boundedList(const Node& node, std::string_view name, size_t count, int64_t least);

inline Value channelsLast(Value x) { return moveAxis(x, 1, x.rank() - 1); }
inline Value channelsFirst(Value x) { return moveAxis(x, x.rank() - 1, 1); }

}  // namespace tenon::lower
