// The calls into oneDNN, for its versions 2 and 3.
//
// A packed product is a 1 x 1 convolution. Unlike oneDNN's matmul, that keeps its weights packed on every instruction
// set in both versions, and in a documented layout.
#include "cpu/onednn.h"

#include <algorithm>
#include <array>
#include <oneapi/dnnl/dnnl.hpp>

// Declared here because <omp.h> belongs to one compiler, and this file may be read by another's tools.
extern "C" int omp_get_max_threads();      // NOLINT(readability-identifier-naming)
extern "C" void omp_set_num_threads(int);  // NOLINT(readability-identifier-naming)

namespace tenon::cpu {
namespace {

using Convolution = dnnl::convolution_forward;
using Layout = dnnl::memory::format_tag;

/// oneDNN asks OpenMP how many threads to use. The setting belongs to the thread, which may be the application's.
class SingleThreaded {
 public:
  SingleThreaded() { omp_set_num_threads(1); }
  ~SingleThreaded() { omp_set_num_threads(before_); }
  SingleThreaded(const SingleThreaded&) = delete;
  SingleThreaded& operator=(const SingleThreaded&) = delete;

 private:
  int before_ = omp_get_max_threads();
};

template <typename Body>
auto callOneDnn(Body body) {
  const SingleThreaded guard;
  try {
    return body();
  } catch (const dnnl::error& error) {
    fail("oneDNN: {}", error.what());
  }
}

const dnnl::engine& engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

Convolution::primitive_desc describe(int64_t rows, int64_t columns, int64_t depth, int64_t panelWidth) {
  constexpr auto type = dnnl::memory::data_type::f32;
  const dnnl::memory::desc source({1, depth, 1, rows}, type, Layout::nhwc);
  const dnnl::memory::desc weights({columns, depth, 1, 1}, type,
                                   panelWidth == 16 ? Layout::OIhw16i16o : Layout::OIhw8i8o);
  const dnnl::memory::desc result({1, columns, 1, rows}, type, Layout::nhwc);
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  constexpr auto inference = dnnl::prop_kind::forward_inference;
  constexpr auto direct = dnnl::algorithm::convolution_direct;
#if DNNL_VERSION_MAJOR >= 3
  return {engine(), inference, direct, source, weights, result, {1, 1}, {0, 0}, {0, 0}, attributes};
#else
  return {{inference, direct, source, weights, result, {1, 1}, {0, 0}, {0, 0}}, attributes, engine()};
#endif
}

/// An operand as BLAS describes it.
struct Matrix {
  bool isTransposed;
  int64_t leadingStride;
};

/// Nothing if the rows overlap, repeat or run backwards.
std::optional<Matrix> asMatrix(const View& view, int64_t rows, int64_t columns) {
  if ((view.columnStride == 1 || columns == 1) && (view.rowStride >= columns || rows == 1)) {
    return Matrix{false, std::max(view.rowStride, columns)};
  }
  if ((view.rowStride == 1 || rows == 1) && (view.columnStride >= rows || columns == 1)) {
    return Matrix{true, std::max(view.columnStride, rows)};
  }
  return std::nullopt;
}

View from(const View& view, int64_t row, int64_t column) {
  return {view.at<float>(row, column), view.rowStride, view.columnStride};
}

}  // namespace

void multiply(const View& result, const View& a, const View& b, int64_t rows, int64_t columns, int64_t depth,
              float scale, bool accumulates) {
  if (depth == 0) {
    for (int64_t row = 0; row < rows && !accumulates; ++row) std::fill_n(result.at<float>(row), columns, 0.0F);
    return;
  }
  const std::optional<Matrix> left = asMatrix(a, rows, depth);
  const std::optional<Matrix> right = asMatrix(b, columns, depth);
  // What BLAS can't describe is taken apart until it can: a single element has no strides.
  if (!left && rows > 1) {
    for (int64_t row = 0; row < rows; ++row) {
      multiply(from(result, row, 0), from(a, row, 0), b, 1, columns, depth, scale, accumulates);
    }
  } else if (!right && columns > 1) {
    for (int64_t column = 0; column < columns; ++column) {
      multiply(from(result, 0, column), a, from(b, column, 0), rows, 1, depth, scale, accumulates);
    }
  } else if (!left || !right) {
    for (int64_t k = 0; k < depth; ++k) {
      multiply(result, from(a, 0, k), from(b, 0, k), rows, columns, 1, scale, accumulates || k > 0);
    }
  } else {
    callOneDnn([&] {
      dnnl::error::wrap_c_api(
          dnnl_sgemm(left->isTransposed ? 'T' : 'N', right->isTransposed ? 'N' : 'T', rows, columns, depth, scale,
                     a.at<float>(0), left->leadingStride, b.at<float>(0), right->leadingStride,
                     accumulates ? 1.0F : 0.0F, result.at<float>(0), result.rowStride),
          "could not multiply two matrices");
    });
  }
}

struct PackedProduct::Primitive {
  Convolution::primitive_desc description;
  Convolution convolution{description};
  std::array<dnnl::memory::desc, 4> layouts{description.dst_desc(), description.src_desc(), description.weights_desc(),
                                            description.scratchpad_desc()};
};

int64_t PackedProduct::panelWidth() {
  static const int64_t width = callOneDnn([] {
    for (const int64_t candidate : {16, 8}) {
      const std::string_view kernel = describe(64, 64, 64, candidate).impl_info_str();
      if (kernel.find("1x1") != std::string_view::npos) return candidate;
    }
    return int64_t{0};
  });
  return width;
}

PackedProduct::PackedProduct(int64_t rows, int64_t columns, int64_t depth)
    : primitive_(callOneDnn(
          [&] { return std::make_shared<Primitive>(Primitive{describe(rows, columns, depth, panelWidth())}); })) {}

size_t PackedProduct::scratchBytes() const { return primitive_->layouts.back().get_size(); }

void PackedProduct::run(float* result, const float* a, const float* weights, void* scratch) const {
  callOneDnn([&] {
    thread_local const dnnl::stream stream(engine());
    const auto& layouts = primitive_->layouts;
    const std::array<dnnl::memory, 4> memories{{{layouts[0], engine(), result},
                                                {layouts[1], engine(), const_cast<float*>(a)},
                                                {layouts[2], engine(), const_cast<float*>(weights)},
                                                {layouts[3], engine(), scratch}}};
    const std::array<dnnl_exec_arg_t, 4> arguments{{{DNNL_ARG_DST, memories[0].get()},
                                                    {DNNL_ARG_SRC, memories[1].get()},
                                                    {DNNL_ARG_WEIGHTS, memories[2].get()},
                                                    {DNNL_ARG_SCRATCHPAD, memories[3].get()}}};
    dnnl::error::wrap_c_api(
        dnnl_primitive_execute(primitive_->convolution.get(), stream.get(), arguments.size(), arguments.data()),
        "could not multiply by packed weights");
  });
}

}  // namespace tenon::cpu
