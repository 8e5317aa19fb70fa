// Mapped and atomic files, on POSIX.
#include "support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <map>
#include <mutex>
#include <random>
#include <utility>

#include "support/error.h"

namespace tenon {
namespace {

[[noreturn]] void failWithReason(std::string_view action, const std::filesystem::path& path, int code = errno) {
  fail("cannot {} '{}': {}", action, path.string(), std::generic_category().message(code));
}

void expectRegularFile(std::string_view action, const std::filesystem::path& path, const struct stat& status) {
  if (S_ISREG(status.st_mode)) return;
  fail("cannot {} '{}': it is {}", action, path.string(),
       S_ISDIR(status.st_mode) ? "a directory" : "a pipe or a device, not a regular file");
}

/// The live mappings. Dropping the pages of any other memory would zero it.
struct Mappings {
  std::mutex mutex;
  std::map<std::byte*, size_t, std::less<>> sizes;
};

Mappings& mappings() {
  // Never destroyed, because a static object may own a mapping.
  static Mappings& all = *new Mappings;
  return all;
}

struct OpenFile {
  int descriptor;

  ~OpenFile() {
    if (descriptor >= 0) close(descriptor);
  }
};

}  // namespace

SharedBytes mapFile(const std::filesystem::path& path) {
  // Without O_NONBLOCK, opening a pipe would wait for a writer before it could be refused.
  const OpenFile file{open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status {};
  if (file.descriptor < 0 || fstat(file.descriptor, &status) != 0) failWithReason("read", path);
  expectRegularFile("read", path, status);
  const auto size = static_cast<size_t>(status.st_size);
  if (size == 0) return {};

  auto* start = static_cast<std::byte*>(mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file.descriptor, 0));
  if (start == MAP_FAILED) failWithReason("map", path);
  std::shared_ptr<const void> owner(start, [size](std::byte* address) {
    const std::lock_guard lock(mappings().mutex);
    mappings().sizes.erase(address);
    munmap(address, size);
  });
  const std::lock_guard lock(mappings().mutex);
  mappings().sizes[start] = size;
  return {{start, size}, std::move(owner)};
}

void releasePages(const void* data, size_t size) {
  const auto* first = static_cast<const std::byte*>(data);
  const std::lock_guard lock(mappings().mutex);
  const auto after = mappings().sizes.upper_bound(first);
  if (after == mappings().sizes.begin()) return;
  const auto [start, mappedSize] = *std::prev(after);
  const size_t offset = reinterpret_cast<uintptr_t>(first) - reinterpret_cast<uintptr_t>(start);
  if (offset >= mappedSize) return;
  const size_t intoPage = offset % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(start + (offset - intoPage), intoPage + std::min(size, mappedSize - offset), MADV_DONTNEED);
}

AtomicFile::AtomicFile(std::filesystem::path path) : path_(std::move(path)) {
  if (!path_.has_filename()) fail("cannot write '{}': the path has no file name", path_.string());
  if (struct stat status{}; stat(path_.c_str(), &status) == 0) {
    expectRegularFile("write", path_, status);
    // Renaming onto a symbolic link would replace the link, and not the file that it names.
    if (std::filesystem::is_symlink(path_)) path_ = std::filesystem::canonical(path_);
  }
  std::random_device random;
  temporary_ = path_.parent_path() / fmt::format(".tenon-{:08x}{:08x}.part", random(), random());
  descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor_ < 0) failWithReason("write", path_);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::write(const void* data, size_t size) {
  for (std::span rest(static_cast<const std::byte*>(data), size); !rest.empty();) {
    const ssize_t written = ::write(descriptor_, rest.data(), rest.size());
    if (written >= 0) {
      rest = rest.subspan(static_cast<size_t>(written));
    } else if (errno != EINTR) {
      failWithReason("write", path_);
    }
  }
}

void AtomicFile::commit(bool durable) {
  if ((durable && fsync(descriptor_) != 0) || close(std::exchange(descriptor_, -1)) != 0 ||
      rename(temporary_.c_str(), path_.c_str()) != 0) {
    failWithReason("write", path_);
  }
  temporary_.clear();
}

}  // namespace tenon
