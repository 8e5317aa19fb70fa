// Loads and saves networks and tensors as files.
#include <algorithm>

#include "network/foreign_file.h"
#include "network/stored_tensor.h"
#include "network/wire.h"
#include "support/error.h"

namespace tenon {
namespace {

/// Maps each external file once.
onnx::OpenExternal filesIn(const std::filesystem::path& folder) {
  return [folder, files = std::map<std::string, SharedBytes>()](const std::string& location) mutable {
    if (const auto file = files.find(location); file != files.end()) return file->second;
    // Symbolic links are followed, because Hugging Face's cache consists of them.
    const std::filesystem::path relative(location);
    if (relative.is_absolute() || std::ranges::count(relative, "..") > 0) {
      fail("external data must lie in the model's folder, but its location is '{}'", location);
    }
    return files[location] = withContext("external data", [&] { return mapFile(folder / relative); });
  };
}

Network readModel(const SharedBytes& model, const std::filesystem::path& folder) {
  refuseForeignFile(model.text());
  if (model.text().starts_with(engineMagic)) fail("this is a Tenon engine, not an ONNX model; use Engine::load");
  return onnx::read(model, filesIn(folder));
}

Tensor readTensor(const SharedBytes& file, const std::filesystem::path& folder) {
  refuseForeignFile(file.text());
  if (file.text().starts_with(npy::magic)) return npy::read(file);
  try {
    return onnx::readTensor(file.text(), file.owner, filesIn(folder)).tensor;
  } catch (const protozero::exception&) {
    fail("this is neither a .npy file nor an ONNX TensorProto, or it is truncated or corrupt");
  }
}

std::string inQuotes(const std::filesystem::path& path) { return fmt::format("'{}'", path.string()); }

}  // namespace

void onnx::save(const Network& network, const std::filesystem::path& path, size_t maxBytes) {
  // Shape inference can't see into external tensors, so the small ones stay.
  constexpr size_t smallBytes = 1024;
  constexpr size_t pageBytes = 4096;

  size_t inlineBytes = 0;
  const std::string skeleton = write(network, [&](const Tensor& tensor) {
    inlineBytes += tensor.byteSize();
    return ExternalData{};
  });
  AtomicFile model(path);
  if (skeleton.size() + inlineBytes <= maxBytes) {
    model.write(write(network, [](const Tensor&) { return std::nullopt; }));
  } else {
    const std::string location = path.filename().string() + ".data";
    AtomicFile data(path.parent_path() / location);
    uint64_t end = 0;
    model.write(write(network, [&](const Tensor& tensor) -> std::optional<ExternalData> {
      if (tensor.byteSize() < smallBytes) return std::nullopt;
      const uint64_t offset = (end + pageBytes - 1) / pageBytes * pageBytes;
      data.write(std::string(offset - end, '\0'));
      data.write(tensor.data(), tensor.byteSize());
      end = offset + tensor.byteSize();
      return ExternalData{location, offset};
    }));
    data.commit();
  }
  model.commit();
}

Network Network::load(const std::filesystem::path& path) {
  const SharedBytes file = mapFile(path);
  return withContext(inQuotes(path), [&] { return readModel(file, path.parent_path()); });
}

Network Network::parse(std::span<const std::byte> bytes, const std::filesystem::path& folder) {
  const auto copy = std::make_shared<std::vector<std::byte>>(bytes.begin(), bytes.end());
  return readModel({*copy, copy}, folder);
}

void Network::save(const std::filesystem::path& path) const { onnx::save(*this, path, onnx::maxMessageBytes); }

Tensor Tensor::load(const std::filesystem::path& path) {
  const SharedBytes file = mapFile(path);
  return withContext(inQuotes(path), [&] { return readTensor(file, path.parent_path()).aligned(); });
}

void Tensor::save(const std::filesystem::path& path, std::string_view name) const {
  AtomicFile file(path);
  if (path.extension() == ".pb") {
    std::string message;
    protozero::pbf_writer writer(message);
    onnx::writeTensor(writer, name, *this, std::nullopt);
    file.write(message);
  } else {
    npy::write(file, *this);
  }
  file.commit(/*durable=*/false);
}

}  // namespace tenon
