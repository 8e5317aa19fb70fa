// One GPU: its memory and streams, in CUDA's primary context.
#pragma once

#include "cuda/api.h"
#include "cuda/architecture.h"
#include "plan/backend.h"

namespace tenon::cuda {

class Gpu final : public plan::Driver {
 public:
  /// Throws, with the reason, if that GPU can't be used.
  static Gpu& at(int index);

  /// Makes the GPU's context current on this thread while it lives.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    bool pushed_ = false;
  };

  /// Owns a handle, and destroys it in this GPU's context.
  template <typename T>
  std::shared_ptr<T> own(T* handle, CUresult (*destroy)(T*)) const {
    return {handle, [this, destroy](T* owned) {
              const Scope scope(*this);
              destroy(owned);
            }};
  }

  const Architecture& architecture() const { return architecture_; }

  std::string name() const override { return name_; }
  bool isHost() const override { return false; }
  plan::Peak peak(DataType type) const override;
  std::shared_ptr<void> allocate(size_t bytes) override;
  std::shared_ptr<void> allocateShared(size_t bytes) override;
  void upload(void* to, const void* from, size_t bytes, StreamHandle stream) override;
  void copy(void* to, const void* from, size_t bytes, StreamHandle stream) override;
  void download(void* to, const void* from, size_t bytes, StreamHandle stream) override;
  std::shared_ptr<void> createStream() override;
  void synchronize(StreamHandle stream) override;
  double time(StreamHandle stream, const std::function<void()>& enqueue) override;

 private:
  explicit Gpu(int index);
  int attribute(CUdevice_attribute which) const;

  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  std::string name_;
  Architecture architecture_{};
};

}  // namespace tenon::cuda
