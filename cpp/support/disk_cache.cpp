#include "support/disk_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <sstream>
#include <vector>

#include "support/log.h"

namespace vicinal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kExtension = ".kernel";

/// Covers the key too, so that a file copied to another's name is not run.
std::string header_for(std::string_view key, std::string_view contents) {
  return fmt::format("{} {:016x}\n", key, std::hash<std::string_view>()(contents));
}

/// Entries are machine code, so one that somebody else could have written is never loaded.
bool is_private(const fs::path& path) {
  struct stat status{};
  return lstat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

}  // namespace

fs::path DiskCache::path_of(std::string_view key) const {
  return folder_ / fmt::format("{}{}", key, kExtension);
}

std::optional<std::string> DiskCache::load(std::string_view key) const {
  const fs::path path = path_of(key);
  if (!is_private(path)) return std::nullopt;
  std::ostringstream buffer;
  buffer << std::ifstream(path, std::ios::binary).rdbuf();
  const std::string file = std::move(buffer).str();
  std::string contents = file.substr(file.find('\n') + 1);
  if (!file.starts_with(header_for(key, contents))) {
    log::debug("ignoring the damaged cache entry {}", path.string());
    return std::nullopt;
  }
  std::error_code ignored;
  fs::last_write_time(path, fs::file_time_type::clock::now(), ignored);
  return contents;
}

void DiskCache::store(std::string_view key, std::string_view contents) const {
  std::error_code error;
  if (fs::create_directories(folder_, error)) fs::permissions(folder_, fs::perms::owner_all, error);
  // With the extension, so that a draft left by a killed process is evicted in time.
  std::string draft = path_of("draft-XXXXXX");
  const int file = mkstemps(draft.data(), kExtension.size());
  const std::string entry = header_for(key, contents).append(contents);
  const bool written = file >= 0 && write(file, entry.data(), entry.size()) == std::ssize(entry);
  if (file >= 0) close(file);
  if (written) fs::rename(draft, path_of(key), error);
  if (!written || error) {
    log::debug("could not write to the cache in {}", folder_.string());
    fs::remove(draft, error);
  }
  evict();
}

void DiskCache::evict() const {
  std::error_code error;
  std::vector<std::pair<fs::file_time_type, fs::path>> entries;
  for (fs::directory_iterator entry(folder_, error); entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().extension() == kExtension)
      entries.emplace_back(entry->last_write_time(error), entry->path());
  }
  std::ranges::sort(entries, std::greater<>());
  uintmax_t total = 0;
  for (const auto& [used, path] : entries) {
    const uintmax_t bytes = fs::file_size(path, error);
    total += error ? 0 : bytes;
    if (total > limit_bytes_) fs::remove(path, error);
  }
}

}  // namespace vicinal
