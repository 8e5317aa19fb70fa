// Hashes of bytes: checksums of files, and keys of caches.
#pragma once

#include <fmt/core.h>
#include <xxhash.h>

#include <span>
#include <string>

namespace tenon {

inline uint64_t checksum(std::span<const std::byte> bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

/// 32 hexadecimal digits.
inline std::string digest(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:016x}{:016x}", hash.high64, hash.low64);
}

}  // namespace tenon
