#include "engine/sections.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <vector>

#include "support/checksum.h"
#include "support/error.h"

namespace tenon::engine {
namespace {

static_assert(std::endian::native == std::endian::little, "engine files are little-endian");

constexpr uint32_t formatVersion = 1;
constexpr uint64_t sectionAlignment = 64;

struct Header {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t sectionCount;
  /// Of the entries that follow.
  uint64_t checksum;
};

struct Entry {
  std::array<char, 24> name;
  uint64_t offset;
  uint64_t size;
  uint64_t checksum;
};

std::span<const std::byte> part(const SharedBytes& file, uint64_t offset, uint64_t size) {
  if (offset > file.bytes.size() || size > file.bytes.size() - offset) {
    fail("the file is truncated: it has {} bytes, but needs at least {}; copy or build it again", file.bytes.size(),
         offset + size);
  }
  return file.bytes.subspan(offset, size);
}

void expectEngine(std::string_view text) {
  if (text.starts_with(engineMagic) || (!text.empty() && engineMagic.starts_with(text))) return;
  if (text.starts_with("ftrt") || text.starts_with("ptrt")) {
    fail("this is an NVIDIA TensorRT plan, which only TensorRT can run; build a Tenon engine from the ONNX model");
  }
  fail("this is not a Tenon engine{}; 'tenon build' makes one from an ONNX model",
       text.empty() ? " but an empty file" : "");
}

}  // namespace

SharedBytes toBytes(std::string text) {
  auto owner = std::make_shared<const std::string>(std::move(text));
  return {std::as_bytes(std::span(*owner)), owner};
}

Sections readSections(const SharedBytes& file) {
  expectEngine(file.text());
  Header header{};
  std::memcpy(&header, part(file, 0, sizeof header).data(), sizeof header);
  if (header.version != formatVersion) {
    fail("the engine has format version {}, but this Tenon reads version {}; upgrade Tenon", header.version,
         formatVersion);
  }
  const auto table = part(file, sizeof header, uint64_t{header.sectionCount} * sizeof(Entry));
  if (checksum(table) != header.checksum) fail("the engine's table of contents is damaged; copy or build it again");
  std::vector<Entry> entries(header.sectionCount);
  std::ranges::copy(table, std::as_writable_bytes(std::span(entries)).begin());
  for (const Entry& entry : entries) part(file, entry.offset, entry.size);

  Sections sections;
  for (const Entry& entry : entries) {
    const std::string name(entry.name.data(), strnlen(entry.name.data(), entry.name.size()));
    const auto bytes = part(file, entry.offset, entry.size);
    if (checksum(bytes) != entry.checksum) fail("the engine's section '{}' is damaged; copy or build it again", name);
    releasePages(bytes.data(), bytes.size());
    sections[name] = {bytes, file.owner};
  }
  return sections;
}

void writeSections(const Sections& sections, const std::filesystem::path& path) {
  std::vector<Entry> entries;
  uint64_t end = sizeof(Header) + sections.size() * sizeof(Entry);
  const uint64_t tableEnd = end;
  for (const auto& [name, content] : sections) {
    const uint64_t offset = (end + sectionAlignment - 1) / sectionAlignment * sectionAlignment;
    Entry& entry = entries.emplace_back(Entry{{}, offset, content.bytes.size(), checksum(content.bytes)});
    name.copy(entry.name.data(), entry.name.size());
    releasePages(content.bytes.data(), content.bytes.size());
    end = offset + entry.size;
  }
  Header header{{}, formatVersion, static_cast<uint32_t>(entries.size()), checksum(std::as_bytes(std::span(entries)))};
  engineMagic.copy(header.magic.data(), header.magic.size());

  AtomicFile file(path);
  file.write(&header, sizeof header);
  file.write(entries.data(), entries.size() * sizeof(Entry));
  end = tableEnd;
  for (auto entry = entries.begin(); const auto& [name, content] : sections) {
    file.write(std::string(entry->offset - end, '\0'));
    file.write(content.text());
    releasePages(content.bytes.data(), content.bytes.size());
    end = entry->offset + entry->size;
    ++entry;
  }
  file.commit();
}

}  // namespace tenon::engine
