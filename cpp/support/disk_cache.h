// Compiled code on disk: one checksummed file for each key, published by an atomic rename.
// The cache is disposable, so every fault (a missing, read-only or full folder; a damaged file) is a miss.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace vicinal {

class DiskCache {
 public:
  static constexpr uintmax_t kDefaultLimit = uintmax_t{256} << 20U;

  explicit DiskCache(std::filesystem::path folder, uintmax_t limit_bytes = kDefaultLimit)
      : folder_(std::move(folder)), limit_bytes_(limit_bytes) {}

  /// A key is a digest of everything that the contents depend on, and must be fit for a file name.
  std::optional<std::string> load(std::string_view key) const;
  /// Evicts the entries used least recently once the limit is passed.
  void store(std::string_view key, std::string_view contents) const;

 private:
  std::filesystem::path path_of(std::string_view key) const;
  void evict() const;

  std::filesystem::path folder_;
  uintmax_t limit_bytes_;
};

}  // namespace vicinal
