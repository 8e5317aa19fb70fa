// Non-maximum suppression, in ONNX's form and in that of TensorRT's plugin.
#include <utility>

#include "lower/operators.h"
#include "lower/subgraph.h"

namespace tenon::lower {
namespace {

/// Boxes as their lowest and highest corners, each [..., 2].
struct Corners {
  Corners(Value boxes, bool centered)
      : low(slice(boxes, boxes.rank() - 1, 0, 2)), high(slice(boxes, boxes.rank() - 1, 2, 2)) {
    const Value first = std::exchange(low, centered ? low - high / 2 : min(low, high));
    high = centered ? first + high / 2 : max(first, high);
  }

  Value low;
  Value high;
};

/// From [groups, boxes, 2].
Value areaOf(Value sides) { return pick(sides, 2, 0) * pick(sides, 2, 1); }

/// Groups of boxes, of which each is suppressed on its own.
struct Contest {
  /// [groups, boxes, 4].
  Value boxes;
  bool centered;
  /// [groups, boxes].
  Value scores;
  Value eligible;
  /// A box suppresses only those with its own label, [groups, boxes], whose overlap is above the limit.
  Value labels;
  Value overlapLimit;
};

/// [groups, rounds]: the position of the best box that is left in each round, or the number of boxes if none is.
Value winnersOf(const Contest& contest, const Expr& rounds, bool stopsEarly) {
  const Expr& count = contest.scores.size(1);
  const auto round = [&](Iteration& iteration) {
    Scope& scope = iteration.number.scope();
    Value& alive = iteration.carried[0];
    const Value scores = select(alive, iteration(contest.scores), -infinity);
    const Value place = positions(scope, scores.shape(), 1);
    const Value winner = minimum(select(alive & equal(scores, maximum(scores, {1})), place, count), {1});
    const Value chosen = min(winner, count - 1);

    const Value boxes = iteration(contest.boxes);
    const Corners all(boxes, contest.centered);
    const Corners best(takeAlong(boxes, 1, broadcastTo(insertAxis(chosen, 2), replaced(boxes.shape(), 1, 1))),
                       contest.centered);
    const Value shared = areaOf(relu(min(all.high, best.high) - max(all.low, best.low)));
    const Value overlap = shared / (areaOf(all.high - all.low) + areaOf(best.high - best.low) - shared);
    const Value labels = iteration(contest.labels);
    const Value loses = less(iteration(contest.overlapLimit), overlap) & equal(labels, takeAlong(labels, 1, chosen));
    alive = alive & !(loses | equal(place, winner));
    iteration.stacked = {flatten(winner)};
    if (stopsEarly) iteration.proceeds = scope.integersOf(maximum(alive, {0, 1}).node()).front();
  };
  return moveAxis(iterate(contest.scores.scope(), rounds, {contest.eligible}, round).back(), 0, 1);
}

Value nonMaxSuppression(Node& node) {
  Scope& scope = node.scope();
  const Value given = node.input(1, 3, 3);
  const Expr& classes = given.size(1);
  const Expr& count = given.size(2);
  const Value boxes = conform(node.input(0), {given.size(0), count, 4}, "the boxes");
  if (!node.hasInput(2) || given.count() == 0) return fill(scope, DataType::Int64, 0, {0, 3});
  const Value scores = widen(reshape(given, {given.size(0) * classes, count}));
  const auto limit = [&](size_t index, double fallback) {
    return node.hasInput(index) ? cast(scalarOf(node.input(index), "a threshold"), scores.type())
                                : fill(scope, scores.type(), fallback);
  };
  const Contest contest{
      remap(widen(boxes), 0, scores.size(0), [&](const Expr& group) { return floorDiv(group, classes); }),
      node.flag("center_point_box"),
      scores,
      node.hasInput(4) ? less(limit(4, 0), scores) : !isNan(scores),
      fill(scope, DataType::Int32, 0, scores.shape()),
      limit(3, 0)};
  const Value winners = winnersOf(contest, min(node.integers(2, 1).front(), count), true);
  const Value found = insertAxis(positionsOfTrue(flatten(less(winners, count))), 1);
  const Value group = found / winners.size(1);
  return concat({group / classes, mod(group, classes), take(flatten(winners), 0, found)}, 1);
}

/// Boxes from offsets to anchors, all as centres and sizes.
Value decoded(Value offsets, Value anchors) {
  const Value sizes = slice(anchors, 2, 2, 2);
  return concat({slice(offsets, 2, 0, 2) * sizes + slice(anchors, 2, 0, 2), exp(slice(offsets, 2, 2, 2)) * sizes}, 2);
}

/// Each pair of a box and a class is a candidate. The results have a fixed size, so nothing waits for the device.
Values efficientSuppression(Node& node) {
  Scope& scope = node.scope();
  const Value given = node.input(1, 3, 3);
  const Expr& batch = given.size(0);
  const Expr& classes = given.size(2);
  const Expr count = given.size(1) * classes;
  const bool centered = node.flag("box_coding");
  node.require(less(0, count), "there must be at least one box and one class");

  const auto perCandidate = [&](Value boxes) {
    const Value all = broadcastTo(boxes.rank() == 3 ? insertAxis(boxes, 2) : boxes, {batch, given.size(1), classes, 4});
    return widen(reshape(all, {batch, count, 4}));
  };
  Value boxes = perCandidate(node.input(0, 3, 4));
  if (node.hasInput(2)) {
    if (!centered) fail("anchors are supported only with 'box_coding' 1");
    boxes = decoded(boxes, perCandidate(node.input(2, 3, 3)));
  }
  Value scores = widen(reshape(given, {batch, count}));
  if (node.flag("score_activation")) scores = sigmoid(scores);
  const Value labels = mod(positions(scope, scores.shape(), 1), classes);
  const Value eligible =
      lessEqual(node.real("score_threshold"), scores) & !equal(labels, node.integer("background_class", -1));
  const Contest contest{boxes,
                        centered,
                        scores,
                        eligible,
                        node.flag("class_agnostic") ? fill(scope, DataType::Int32, 0, scores.shape()) : labels,
                        fill(scope, scores.type(), node.real("iou_threshold"))};
  const Value winners = winnersOf(contest, node.positive("max_output_boxes"), false);

  const Value found = less(winners, count);
  const Value chosen = min(winners, count - 1);
  const Corners corners(takeAlong(boxes, 1, spread(chosen, replaced(boxes.shape(), 1, chosen.size(1)), 0)), centered);
  return {sum(cast(found, DataType::Int32), {1}),
          cast(select(insertAxis(found, 2), concat({corners.low, corners.high}, 2), 0), given.type()),
          cast(select(found, takeAlong(scores, 1, chosen), 0), given.type()),
          cast(select(found, mod(chosen, classes), 0), DataType::Int32)};
}

}  // namespace

Operators detectionOperators() {
  return {
      {"EfficientNMS_TRT", "float same same?", efficientSuppression},
      {"NonMaxSuppression", "float same index? float? float?", nonMaxSuppression, Precision::AsGiven,
       "Makes a pass over the boxes for each one that it keeps"},
      {"TRT::EfficientNMS_TRT", "float same same?", efficientSuppression},
  };
}

}  // namespace tenon::lower
