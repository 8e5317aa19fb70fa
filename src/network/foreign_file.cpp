// The table of first bytes that give a mistaken file away.
#include "network/foreign_file.h"

#include <array>

#include "support/error.h"

namespace tenon {
namespace {

struct Signature {
  std::string_view start;
  std::string_view explanation;
};

constexpr std::string_view planFile =
    "an NVIDIA TensorRT plan, which only TensorRT can read; build a Tenon engine from the ONNX model";
constexpr std::string_view image = "an image; decode it and save its pixels as a .npy file";

constexpr std::array<Signature, 6> signatures{{
    {gitLfsPointer, "a Git LFS pointer; fetch the real file with `git lfs pull`"},
    {"ftrt", planFile},
    {"ptrt", planFile},
    {"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint or a .npz; export models to ONNX and arrays to .npy"},
    {"\xFF\xD8\xFF", image},
    {"\x89PNG", image},
}};

}  // namespace

void refuseForeignFile(std::string_view content) {
  if (content.empty()) fail("the file is empty");
  for (const Signature& signature : signatures) {
    if (content.starts_with(signature.start)) fail("the file is {}", signature.explanation);
  }
}

}  // namespace tenon
