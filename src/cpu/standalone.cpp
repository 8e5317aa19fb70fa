// The kernels of the primitives that stand alone: Compact, Scatter, Scan and Sort.
#include <numeric>

#include "cpu/kernel.h"

namespace tenon::cpu {
namespace {

/// About how many elements are worth a task of their own.
constexpr int64_t taskElements = 8192;

class CompactJob : public Job {
 public:
  CompactJob(const plan::Step& step, const sym::Bindings& sizes, int /*threads*/)
      : mask_(step, 0, sizes), result_(step, 1, sizes) {
    taskCount_ = 1;
  }

  void run(int64_t /*task*/, const Frame& frame) const override {
    const bool* mask = mask_.data<bool>(frame.addresses);
    auto* result = result_.data<int64_t>(frame.addresses);
    int64_t count = 0;
    // Writing every position, and keeping only the true ones, leaves no branch to mispredict.
    for (int64_t position = 0, size = mask_.shape[0]; position < size; ++position) {
      result[1 + count] = position;
      count += mask[position] ? 1 : 0;
    }
    result[0] = count;
  }

 private:
  BoundOperand mask_;
  BoundOperand result_;
};

/// Calls `visit` with the C++ type, if it is one that a Scan or a Scatter combines.
template <typename Visit>
void visitCombined(DataType type, Visit visit) {
  visitType(type, [&]<typename T>() {
    if constexpr (sizeof(T) >= 4) visit.template operator()<T>();
  });
}

/// One task takes the updates in order, so that those of one row meet as ONNX's definition has them.
class ScatterJob : public Job {
 public:
  ScatterJob(const plan::Step& step, const sym::Bindings& sizes, int /*threads*/)
      : rows_(step, 0, sizes),
        updates_(step, 1, sizes),
        result_(step, 2, sizes),
        type_(step.typeOf(step.operands[2])),
        op_(std::get<ir::Scatter>(step.primitive).op) {
    taskCount_ = 1;
  }

  void run(int64_t /*task*/, const Frame& frame) const override {
    if (!op_)
      return visitType(type_, [&]<typename T>() { update<T>(frame, [](T /*old*/, T value) { return value; }); });
    visitCombined(type_, [&]<typename T>() {
      using enum ir::ScalarOp;
      update<T>(frame, op_ == Add   ? scalar::add<T>
                       : op_ == Mul ? scalar::mul<T>
                       : op_ == Min ? scalar::min<T>
                                    : scalar::max<T>);
    });
  }

 private:
  template <typename T, typename Combine>
  void update(const Frame& frame, Combine combine) const {
    const int64_t width = result_.shape[1];
    const T* from = updates_.data<T>(frame.addresses);
    for (const int64_t row : std::span(rows_.data<int64_t>(frame.addresses), rows_.shape[0])) {
      if (row >= 0 && row < result_.shape[0]) {
        T* to = result_.data<T>(frame.addresses) + row * width;
        std::transform(to, to + width, from, to, combine);
      } else {
        *frame.faultWord = frame.faultCode;
      }
      from += width;
    }
  }

  BoundOperand rows_;
  BoundOperand updates_;
  BoundOperand result_;
  DataType type_;
  std::optional<ir::ScalarOp> op_;
};

/// A job whose tasks each take some positions of the first axis.
class RowJob : public Job {
 public:
  RowJob(const plan::Step& step, const sym::Bindings& sizes, int /*threads*/)
      : step_(step),
        input_(step, 0, sizes),
        result_(step, 1, sizes),
        rowElements_(elementCount(Shape(input_.shape.begin() + 1, input_.shape.end()))) {
    if (rowElements_ > 0) taskCount_ = ceilDiv(input_.shape[0], rowsPerTask());
  }

  void run(int64_t task, const Frame& frame) const override {
    const int64_t end = std::min((task + 1) * rowsPerTask(), input_.shape[0]);
    for (int64_t row = task * rowsPerTask(); row < end; ++row) runRow(row * rowElements_, frame);
  }

 protected:
  virtual void runRow(int64_t offset, const Frame& frame) const = 0;

  int64_t rowsPerTask() const { return ceilDiv(taskElements, rowElements_); }

  const plan::Step& step_;
  BoundOperand input_;
  BoundOperand result_;
  int64_t rowElements_;
};

class ScanJob : public RowJob {
 public:
  using RowJob::RowJob;

 private:
  void runRow(int64_t offset, const Frame& frame) const override {
    visitCombined(step_.typeOf(step_.operands[0]), [&]<typename T>() {
      const T* from = input_.data<T>(frame.addresses) + offset;
      T* to = result_.data<T>(frame.addresses) + offset;
      const int64_t inner = input_.shape[2];
      const auto accumulate = [&](auto combine) {
        std::copy_n(from, inner, to);
        for (int64_t k = inner; k < rowElements_; ++k) to[k] = combine(to[k - inner], from[k]);
      };
      switch (std::get<ir::Scan>(step_.primitive).kind) {
        case ir::Scan::Kind::Sum: return accumulate(scalar::add<T>);
        case ir::Scan::Kind::Product: return accumulate(scalar::mul<T>);
        case ir::Scan::Kind::LogSumExp:
          if constexpr (scalar::isReal<T>) accumulate(scalar::logAddExp<T>);
      }
    });
  }
};

class SortJob : public RowJob {
 public:
  using RowJob::RowJob;

 private:
  void runRow(int64_t offset, const Frame& frame) const override {
    int64_t* order = result_.data<int64_t>(frame.addresses) + offset;
    std::iota(order, order + rowElements_, 0);
    const bool descending = std::get<ir::Sort>(step_.primitive).descending;
    visitType(step_.typeOf(step_.operands[0]), [&]<typename T>() {
      if constexpr (std::is_arithmetic_v<T>) {
        const T* keys = input_.data<T>(frame.addresses) + offset;
        // Ties go by position, which makes it stable without the memory that std::stable_sort allocates.
        std::sort(order, order + rowElements_, [&](int64_t a, int64_t b) {
          const T first = keys[descending ? b : a];
          const T second = keys[descending ? a : b];
          return a < b ? !scalar::sortsBefore(second, first) : scalar::sortsBefore(first, second);
        });
      }
    });
  }
};

}  // namespace

std::shared_ptr<Kernel> makeStandaloneKernel(const plan::Step& step, std::shared_ptr<ThreadPool> pool) {
  if (std::holds_alternative<ir::Scatter>(step.primitive))
    return std::make_shared<PlainKernel<ScatterJob>>(step, std::move(pool));
  if (std::holds_alternative<ir::Scan>(step.primitive))
    return std::make_shared<PlainKernel<ScanJob>>(step, std::move(pool));
  if (std::holds_alternative<ir::Sort>(step.primitive))
    return std::make_shared<PlainKernel<SortJob>>(step, std::move(pool));
  return std::make_shared<PlainKernel<CompactJob>>(step, std::move(pool));
}

}  // namespace tenon::cpu
