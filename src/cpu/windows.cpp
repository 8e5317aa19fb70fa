// Walks a convolution's windows in runs, so that padding costs a test for each run rather than for each element.
#include "cpu/windows.h"

namespace tenon::cpu {

Windows::Windows(const plan::Step& step, const sym::Bindings& sizes, int64_t channels) : channels_(channels) {
  const auto& conv = std::get<ir::Conv>(step.primitive);
  const BoundOperand input(step, 0, sizes);
  batch_ = input.shape[0];
  batchStride_ = input.strides[0];
  const size_t rank = conv.strides.size();
  for (size_t axis = 0; axis < rank; ++axis) {
    axes_[maxRank - rank + axis] = {.inputs = input.shape[axis + 1],
                                    .outputs = step.shape[axis + 1].evaluate(sizes),
                                    .kernel = step.operands[1].shape[axis + 1].evaluate(sizes),
                                    .stride = conv.strides[axis],
                                    .dilation = conv.dilations[axis],
                                    .padding = conv.padsBefore[axis].evaluate(sizes),
                                    .memoryStride = input.strides[axis + 1]};
  }
}

std::optional<int64_t> Windows::evenStep() const {
  const int64_t step = axes_.back().memoryStride * axes_.back().stride;
  int64_t next = step;
  for (size_t k = maxRank; k-- > 0;) {
    const Axis& axis = axes_[k];
    if (axis.kernel != 1 || axis.padding != 0 || (axis.outputs - 1) * axis.stride >= axis.inputs) return std::nullopt;
    if (axis.outputs > 1 && axis.memoryStride * axis.stride != next) return std::nullopt;
    next *= axis.outputs;
  }
  return batch_ == 1 || batchStride_ == next ? std::optional(step) : std::nullopt;
}

Windows::Run Windows::runAt(int64_t position, int64_t limit, Tap* taps) const {
  const Axis& last = axes_.back();
  Run run{1, 0, last.stride * last.memoryStride, {}};
  std::array<int64_t, maxRank> begin{};
  std::array<int64_t, maxRank> end{};
  for (size_t k = maxRank; k-- > 0;) {
    const Axis& axis = axes_[k];
    const int64_t output = position % axis.outputs;
    position /= axis.outputs;
    const int64_t corner = output * axis.stride - axis.padding;
    run.origin += corner * axis.memoryStride;
    begin[k] = ceilDiv(std::max<int64_t>(-corner, 0), axis.dilation);
    end[k] = std::min(axis.kernel, ceilDiv(std::max<int64_t>(axis.inputs - corner, 0), axis.dilation));
    if (&axis == &last && begin[k] == 0 && end[k] == axis.kernel) {
      const int64_t room = axis.inputs - 1 - corner - (axis.kernel - 1) * axis.dilation;
      run.positions = std::min({room / axis.stride + 1, axis.outputs - output, limit});
    }
  }
  run.origin += position * batchStride_;

  const auto offset = [&](size_t k, int64_t tap) { return tap * axes_[k].dilation * axes_[k].memoryStride; };
  Tap* next = taps;
  for (int64_t z = begin[0]; z < end[0]; ++z) {
    for (int64_t y = begin[1]; y < end[1]; ++y) {
      for (int64_t x = begin[2]; x < end[2]; ++x) {
        const int64_t number = (z * axes_[1].kernel + y) * last.kernel + x;
        *next++ = {offset(0, z) + offset(1, y) + offset(2, x), number * channels_, channels_};
      }
    }
  }
  run.taps = {taps, next};
  return run;
}

void Windows::gather(float* matrix, const float* input, int64_t position, int64_t count, Tap* taps) const {
  const int64_t depth = tapCount() * channels_;
  while (count > 0) {
    const Run run = runAt(position, count, taps);
    if (std::ssize(run.taps) < tapCount()) std::fill_n(matrix, run.positions * depth, 0.0F);
    for (auto next = run.taps.begin(); next != run.taps.end();) {
      Tap tap = *next++;
      for (; next != run.taps.end() && next->input == tap.input + tap.length && next->filter == tap.filter + tap.length;
           ++next) {
        tap.length += next->length;
      }
      const View source{const_cast<float*>(input + run.origin + tap.input), run.step, 1};
      copyFloats({matrix + tap.filter, depth, 1}, source, run.positions, tap.length);
    }
    matrix += run.positions * depth;
    position += run.positions;
    count -= run.positions;
  }
}

}  // namespace tenon::cpu
