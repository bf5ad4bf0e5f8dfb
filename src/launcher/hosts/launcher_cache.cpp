#include "launcher/hosts/launcher_cache.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include <fmt/core.h>

#include "base/fd.hpp"

namespace platoon::launcher {

std::string cache_folder(const Environment& environment, std::string_view kind) {
  std::string cache = value_of(environment, "XDG_CACHE_HOME");
  if (!cache.starts_with('/')) {
    const std::string home = value_of(environment, "HOME");
    if (!home.starts_with('/')) return "";
    cache = home + "/.cache";
  }
  return fmt::format("{}/platoon/{}", cache, kind);
}

std::string cache_file(const Environment& environment, std::string_view kind,
                       const std::string& key) {
  const std::string folder = cache_folder(environment, kind);
  return folder.empty() ? "" : fmt::format("{}/{:016x}", folder, std::hash<std::string>()(key));
}

void save_cache_file(const std::string& path, std::string_view bytes) {
  if (path.empty()) return;
  std::error_code ignored;
  std::filesystem::create_directories(std::filesystem::path(path).parent_path(), ignored);
  write_and_rename(path + "." + random_id(8), path, bytes, 0600);
}

}  // namespace platoon::launcher
