// MatMul and Conv. A convolution is a product whose rows are its windows, copied out a block at a time.
#include <map>

#include "cpu/backend.h"
#include "cpu/onednn.h"
#include "cpu/tape.h"
#include "cpu/windows.h"

namespace tenon::cpu {
namespace {

/// Constant weights, as `count` matrices of [columns, depth] in panels: see PackedProduct.
struct Weights {
  float* panelAt(int64_t matrix, int64_t column) const {
    return static_cast<float*>(memory.get()) + (matrix * roundUp(columns, width) + column) * paddedDepth;
  }

  int64_t count;
  int64_t columns;
  int64_t width;
  int64_t paddedDepth;
  std::shared_ptr<void> memory = {};
};

/// Copies [columns, depth] into the start of panels that are `paddedDepth` deep.
void fillPanels(float* panels, int64_t width, int64_t paddedDepth, const View& source, int64_t columns, int64_t depth) {
  // Short blocks use up each cache line of a source whose columns lie side by side.
  const int64_t block = source.rowStride == 1 ? 16 : 256;
  for (int64_t k = 0; k < depth; k += block) {
    for (int64_t column = 0; column < columns; column += width) {
      copyFloats({panels + column * paddedDepth + k * width, width, 1},
                 {source.at<float>(column, k), source.columnStride, source.rowStride}, std::min(block, depth - k),
                 std::min(width, columns - column));
    }
  }
}

void clearPadding(float* panels, int64_t width, int64_t paddedDepth, int64_t columns, int64_t depth) {
  for (int64_t column = 0; column < columns; column += width) {
    const int64_t kept = column + width <= columns ? depth : 0;
    std::fill(panels + column * paddedDepth + kept * width, panels + (column + width) * paddedDepth, 0.0F);
  }
}

/// The source is [matrix, column, depth...].
void pack(Weights& weights, const BoundOperand& source, std::span<void* const> addresses, ThreadPool& pool) {
  const int64_t size = weights.count * roundUp(weights.columns, weights.width) * weights.paddedDepth;
  weights.memory = driver().allocate(static_cast<size_t>(size) * sizeof(float));
  const int64_t run = source.shape.back();
  const int64_t depth = elementCount({source.shape.begin() + 2, source.shape.end()});
  const int64_t strip = roundUp(128, weights.width);
  const int64_t strips = ceilDiv(weights.columns, strip);
  pool.forEach(weights.count * strips, [&](int64_t task, int) {
    const int64_t column = task % strips * strip;
    const int64_t columns = std::min(strip, weights.columns - column);
    float* panels = weights.panelAt(task / strips, column);
    clearPadding(panels, weights.width, weights.paddedDepth, columns, depth);
    for (int64_t k = 0; k < depth; k += run) {
      float* first = source.data(addresses) + task / strips * source.strides[0] + column * source.strides[1];
      for (int64_t axis = std::ssize(source.shape) - 2, rest = k / run; axis >= 2; rest /= source.shape[axis--]) {
        first += rest % source.shape[axis] * source.strides[axis];
      }
      fillPanels(panels + k * weights.width, weights.width, weights.paddedDepth,
                 {first, source.strides[1], source.strides.back()}, columns, run);
    }
  });
}

/// A batch of products of [rows, depth] and [columns, depth]. A convolution's batch is its groups.
class ProductJob : public Job {
 public:
  ProductJob(const plan::Step& step, const sym::Bindings& sizes, int threads, const Weights* weights)
      : a_(step, 0, sizes), b_(step, 1, sizes), weights_(weights) {
    const Shape extents = sym::evaluate(step.program.extents, sizes);
    if (elementCount(extents) == 0) return;
    rows_ = extents[1];
    int64_t batch = extents[0];
    if (const auto* conv = std::get_if<ir::Conv>(&step.primitive)) {
      batch = conv->groups;
      columns_ = extents[2] / batch;
      const int64_t channels = b_.shape.back();
      windows_.emplace(step, sizes, channels);
      depth_ = windows_->tapCount() * channels;
      taps_ = scratch_.reserve<Tap>(windows_->tapCount());
      // From here on, the operands are described as a MatMul's are.
      copiesRows_ = windows_->evenStep() != depth_;
      a_.strides = {channels, depth_, 1};
    } else {
      columns_ = extents[2];
      depth_ = a_.shape[2];
      // With enough rows, even an operand that changes on every run repays its packing.
      packsColumns_ =
          weights == nullptr && PackedProduct::panelWidth() > 0 && std::min({rows_, columns_, depth_}) >= 128;
      copiesRows_ =
          (weights != nullptr || packsColumns_) && (a_.strides[2] != 1 || (a_.strides[1] != depth_ && rows_ > 1));
    }
    chooseBlocks(batch, threads);

    copiedRows_ = scratch_.reserve<float>(copiesRows_ ? rowBlock_ * depth_ : 0);
    block_ = scratch_.reserve<float>(rowBlock_ * columnBlock_);
    epilogue_.emplace(step, sizes, Tiling(step.program, sizes, 1, columnBlock_), scratch_);
    const int64_t width = PackedProduct::panelWidth();
    if (width == 0 || (weights == nullptr && !packsColumns_)) return;
    panels_ = scratch_.reserve<float>(packsColumns_ ? roundUp(columnBlock_, width) * roundUp(depth_, width) : 0);
    size_t bytes = 0;
    for (const int64_t rows : {rowBlock_, (rows_ - 1) % rowBlock_ + 1}) {
      for (const int64_t columns : {columnBlock_, (columns_ - 1) % columnBlock_ + 1}) {
        const auto product = products_.try_emplace({rows, columns}, rows, columns, depth_).first;
        bytes = std::max(bytes, product->second.scratchBytes());
      }
    }
    productScratch_ = scratch_.reserve<std::byte>(static_cast<int64_t>(bytes));
  }

  void run(int64_t task, const Frame& frame) const override {
    const int64_t rowBlocks = ceilDiv(rows_, rowBlock_);
    const int64_t strips = ceilDiv(columns_, taskColumns_);
    const int64_t matrix = task / strips / rowBlocks;
    const int64_t row = task / strips % rowBlocks * rowBlock_;
    const int64_t rows = std::min(rowBlock_, rows_ - row);
    const View a = rowsAt(matrix, row, rows, frame);

    auto* block = frame.scratchAt<float>(block_);
    const int64_t begin = task % strips * taskColumns_;
    for (int64_t column = begin; column < std::min(begin + taskColumns_, columns_); column += columnBlock_) {
      const int64_t columns = std::min(columnBlock_, columns_ - column);
      const View result{block, columns, 1};
      if (products_.empty()) {
        multiply(result, a, columnsAt(matrix, column, frame), rows, columns, depth_);
      } else {
        products_.at({rows, columns})
            .run(block, a.at<float>(0), panelsAt(matrix, column, columns, frame), frame.scratch + productScratch_);
      }
      epilogue_->runOn(result, {windows_ ? 0 : matrix, row, column + (windows_ ? matrix * columns_ : 0)}, rows, columns,
                       frame);
    }
  }

 private:
  void chooseBlocks(int64_t batch, int threads) {
    // oneDNN's kernels keep 24 or 64 columns in registers, and 4 or 6 rows.
    const int64_t columnMultiple = PackedProduct::panelWidth() == 16 ? 64 : 24;
    constexpr int64_t rowMultiple = 12;
    constexpr int64_t leastWork = 1 << 18;
    const int64_t work = batch * rows_ * columns_ * std::max<int64_t>(depth_, 16);
    const int64_t wanted = threads == 1 ? 1 : std::clamp<int64_t>(work / leastWork, 1, int64_t{4} * threads);

    // Each pass over a block's weights should find them in the second-level cache, which shallow ones leave room in.
    columnBlock_ = evenBlock(columns_, depth_ <= 256 ? 384 : 192, columnMultiple);
    // More rows mean fewer passes over the weights and fewer calls, but a block and its copied rows should stay in
    // the second-level cache.
    int64_t mostRows = std::max<int64_t>(32768 / columnBlock_, 264);
    if (copiesRows_) mostRows = std::clamp<int64_t>(65536 / std::max<int64_t>(depth_, 1), 96, mostRows);
    rowBlock_ = evenBlock(rows_, mostRows, rowMultiple);
    const auto count = [&](int64_t columns) { return batch * ceilDiv(rows_, rowBlock_) * ceilDiv(columns_, columns); };
    while (count(columnBlock_) < wanted) {
      if (columnBlock_ > columnMultiple && (columnBlock_ >= rowBlock_ || rowBlock_ <= 2 * rowMultiple)) {
        columnBlock_ = roundUp(columnBlock_ / 2, columnMultiple);
      } else if (rowBlock_ > 2 * rowMultiple) {
        rowBlock_ = evenBlock(rows_, rowBlock_ / 2, rowMultiple);
      } else {
        break;
      }
    }
    // Copied rows serve as many blocks of columns as the need for tasks allows.
    const int64_t blocks = ceilDiv(columns_, columnBlock_);
    taskColumns_ = columnBlock_ * (copiesRows_ ? ceilDiv(blocks, ceilDiv(wanted, count(columns_))) : 1);
    taskCount_ = count(taskColumns_);
  }

  View rowsAt(int64_t matrix, int64_t row, int64_t rows, const Frame& frame) const {
    float* first = a_.data(frame.addresses) + matrix * a_.strides[0];
    const View copied{frame.scratchAt<float>(copiedRows_), depth_, 1};
    if (copiesRows_ && windows_) {
      windows_->gather(copied.at<float>(0), first, row, rows, frame.scratchAt<Tap>(taps_));
      return copied;
    }
    const View source{first + row * a_.strides[1], a_.strides[1], a_.strides[2]};
    if (copiesRows_) copyFloats(copied, source, rows, depth_);
    return copiesRows_ ? copied : source;
  }

  float* panelsAt(int64_t matrix, int64_t column, int64_t columns, const Frame& frame) const {
    if (weights_ != nullptr) return weights_->panelAt(weights_->count == 1 ? 0 : matrix, column);
    auto* panels = frame.scratchAt<float>(panels_);
    const int64_t width = PackedProduct::panelWidth();
    clearPadding(panels, width, roundUp(depth_, width), columns, depth_);
    fillPanels(panels, width, roundUp(depth_, width), columnsAt(matrix, column, frame), columns, depth_);
    return panels;
  }

  View columnsAt(int64_t matrix, int64_t column, const Frame& frame) const {
    if (weights_ != nullptr) return {panelsAt(matrix, column, 0, frame), depth_, 1};
    return {b_.data(frame.addresses) + matrix * b_.strides[0] + column * b_.strides[1], b_.strides[1], b_.strides[2]};
  }

  BoundOperand a_;
  BoundOperand b_;
  const Weights* weights_;
  std::optional<Windows> windows_;
  std::optional<Tape> epilogue_;
  /// By the rows and columns of a block.
  std::map<std::pair<int64_t, int64_t>, PackedProduct> products_;
  bool copiesRows_ = false;
  bool packsColumns_ = false;
  int64_t rows_ = 0;
  int64_t columns_ = 0;
  int64_t depth_ = 0;
  int64_t rowBlock_ = 0;
  int64_t columnBlock_ = 0;
  int64_t taskColumns_ = 0;
  // Offsets in scratch memory.
  size_t taps_ = 0;
  size_t copiedRows_ = 0;
  size_t panels_ = 0;
  size_t block_ = 0;
  size_t productScratch_ = 0;
};

/// A convolution with one filter for each channel, which as a product would waste all but one lane of each vector.
class DepthwiseJob : public Job {
 public:
  DepthwiseJob(const plan::Step& step, const sym::Bindings& sizes, const Weights& weights)
      : input_(step, 0, sizes),
        filter_(weights.panelAt(0, 0)),
        channels_(weights.columns),
        positions_(step.program.extents[1].evaluate(sizes)),
        blockPositions_(std::max<int64_t>(8192 / channels_, 16)),
        windows_(step, sizes, channels_),
        taps_(scratch_.reserve<Tap>(windows_.tapCount())),
        block_(scratch_.reserve<float>(blockPositions_ * channels_)),
        epilogue_(step, sizes, Tiling(step.program, sizes, 1, channels_), scratch_) {
    taskCount_ = ceilDiv(positions_, blockPositions_);
  }

  void run(int64_t task, const Frame& frame) const override {
    const int64_t first = task * blockPositions_;
    const int64_t count = std::min(blockPositions_, positions_ - first);
    auto* block = frame.scratchAt<float>(block_);
    for (int64_t done = 0; done < count;) {
      const Windows::Run run = windows_.runAt(first + done, count - done, frame.scratchAt<Tap>(taps_));
      vectorLoops().depthwise(block + done * channels_, input_.data(frame.addresses) + run.origin, run.step,
                              run.positions, filter_, run.taps, channels_);
      done += run.positions;
    }
    epilogue_.runOn({block, channels_, 1}, {0, first, 0}, count, channels_, frame);
  }

 private:
  BoundOperand input_;
  const float* filter_;
  int64_t channels_;
  int64_t positions_;
  int64_t blockPositions_;
  Windows windows_;
  size_t taps_;
  size_t block_;
  Tape epilogue_;
};

bool isFixed(const plan::Operand& operand) {
  return operand.offset.constant() && sym::toShape(operand.shape) && sym::toShape(operand.strides);
}

class ProductKernel : public Kernel {
 public:
  using Kernel::Kernel;

  std::vector<int> prepare(std::span<void* const> addresses) override {
    const auto* conv = std::get_if<ir::Conv>(&step_.primitive);
    plan::Operand operand = step_.operands[1];
    // Weights that the whole batch shares are one matrix, however large the batch is.
    if (conv == nullptr && operand.strides[0] == 0) operand.shape[0] = 1;
    const plan::Slot& slot = step_.slots[operand.slot];
    const int64_t panelWidth = PackedProduct::panelWidth();
    if (!slot.isConstant || !isFixed(operand) || (conv == nullptr && panelWidth == 0)) return {};
    BoundOperand source(operand, slot, {});
    if (elementCount(source.shape) == 0) return {};

    if (conv != nullptr) {
      isDepthwise_ = conv->groups > 1 && source.shape[0] == conv->groups && source.shape.back() == 1;
      const int64_t groups = isDepthwise_ ? 1 : conv->groups;
      source.shape[0] /= groups;
      source.strides.insert(source.strides.begin(), source.shape[0] * source.strides[0]);
      source.shape.insert(source.shape.begin(), groups);
    }
    const int64_t columns = source.shape[1];
    const int64_t depth = elementCount({source.shape.begin() + 2, source.shape.end()});
    // Panels one column wide are a plain matrix.
    const int64_t width = isDepthwise_ ? columns : std::max<int64_t>(panelWidth, 1);
    weights_ = {source.shape[0], columns, width, isDepthwise_ ? depth : roundUp(depth, width)};
    pack(*weights_, source, addresses, *pool_);

    const auto readsSlot = [&](const plan::Instruction& instruction) { return instruction.slot == operand.slot; };
    if (step_.operands[0].slot == operand.slot || std::ranges::any_of(step_.program.instructions, readsSlot)) return {};
    return {operand.slot};
  }

  std::unique_ptr<Job> bind(const sym::Bindings& sizes) const override {
    if (weights_ && isDepthwise_) return std::make_unique<DepthwiseJob>(step_, sizes, *weights_);
    if (!weights_ && std::holds_alternative<ir::Conv>(step_.primitive)) fail("a convolution's weights were not packed");
    return std::make_unique<ProductJob>(step_, sizes, pool_->size(), weights_ ? &*weights_ : nullptr);
  }

 private:
  std::optional<Weights> weights_;
  bool isDepthwise_ = false;
};

}  // namespace

bool runsConvolution(const ir::Node& node) {
  const ir::Node& weights = *node.inputs[1];
  const std::optional<Shape> shape = sym::toShape(weights.shape);
  // Only a kernel that runs after loading is offered its weights to pack.
  return weights.isConstant && !node.isConstant && shape && elementCount(*shape) > 0 &&
         node.rank() <= Windows::maxRank + 2;
}

std::shared_ptr<Kernel> makeProductKernel(const plan::Step& step, std::shared_ptr<ThreadPool> pool) {
  return std::make_shared<ProductKernel>(step, std::move(pool));
}

}  // namespace tenon::cpu
