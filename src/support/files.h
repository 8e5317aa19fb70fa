// Files that are mapped for reading, or written whole or not at all.
#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string_view>

namespace tenon {

/// Read-only bytes, and whatever keeps them alive.
struct SharedBytes {
  std::span<const std::byte> bytes;
  std::shared_ptr<const void> owner;

  std::string_view text() const { return {reinterpret_cast<const char*>(bytes.data()), bytes.size()}; }
};

/// Maps a whole file. Errors name the path and the system's reason.
SharedBytes mapFile(const std::filesystem::path& path);

/// Lets the system drop the pages of a range that lies in a file mapped by mapFile; they come back if touched. Does
/// nothing to other memory.
void releasePages(const void* data, size_t size);

/// Writes beside `path`, and takes its place on commit. Without a commit, nothing is left behind.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path path);
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;
  ~AtomicFile();

  void write(const void* data, size_t size);
  void write(std::string_view text) { write(text.data(), text.size()); }

  /// `durable` waits for the disk first, which a cache can do without.
  void commit(bool durable = true);

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  int descriptor_ = -1;
};

}  // namespace tenon
