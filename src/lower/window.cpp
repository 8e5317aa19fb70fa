// Reads a window's attributes, and works out its padding and positions.
#include "lower/window.h"

#include <algorithm>

namespace tenon::lower {

Shape boundedList(const Node& node, std::string_view name, size_t count, int64_t least) {
  Shape values = node.list(name, Shape(count, least));
  const auto isValid = [&](int64_t value) { return value >= least && value <= std::numeric_limits<int32_t>::max(); };
  if (values.size() != count || !std::ranges::all_of(values, isValid)) {
    fail("the attribute '{}' is {}, but must have {} values from {} to 2^31 - 1", name, toString(values), count, least);
  }
  return values;
}

std::string_view autoPadOf(const Node& node) {
  return node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER", ""});
}

Window::Window(const Node& node, Dims kernel) : kernel(std::move(kernel)) {
  for (const Expr& size : this->kernel) node.require(less(0, size), {"the kernel {} is empty", this->kernel});
  const Dims pads =
      autoPadOf(node) == "VALID" ? Dims(2 * rank(), 0) : sym::toDims(boundedList(node, "pads", 2 * rank(), 0));
  geometry = {boundedList(node, "strides", rank(), 1), boundedList(node, "dilations", rank(), 1),
              part(pads, 0, rank())};
  padsAfter = part(pads, rank());
}

void Window::sharePadding(size_t axis, const Expr& total, bool upper) {
  geometry.padsBefore[axis] = upper ? floorDiv(total, 2) : total - floorDiv(total, 2);
  padsAfter[axis] = total - geometry.padsBefore[axis];
}

void Window::slideOver(const Node& node, const Dims& input) {
  const std::string_view autoPad = autoPadOf(node);
  for (size_t axis = 0; axis < rank(); ++axis) {
    const int64_t stride = geometry.strides[axis];
    if (autoPad.starts_with("SAME")) {
      positions.push_back(ceilDiv(input[axis], stride));
      sharePadding(axis, max((positions[axis] - 1) * stride + extent(axis) - input[axis], 0), autoPad == "SAME_UPPER");
      continue;
    }
    const Expr padded = geometry.padsBefore[axis] + input[axis] + padsAfter[axis];
    Expr count = floorDiv(padded - extent(axis), stride) + 1;
    if (node.flag("ceil_mode") && autoPad != "VALID") {
      // The extra window must start before the input ends.
      count = min(ceilDiv(padded - extent(axis), stride) + 1, ceilDiv(geometry.padsBefore[axis] + input[axis], stride));
    }
    node.require(less(0, count), {"a window of {} does not fit a padded size of {}", extent(axis), padded});
    positions.push_back(max(count, 1));
  }
}

}  // namespace tenon::lower
