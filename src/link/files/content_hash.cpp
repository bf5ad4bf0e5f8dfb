#include "link/files/content_hash.hpp"

#include <fcntl.h>
#include <unistd.h>
#include <xxhash.h>

#include <cinttypes>
#include <cstdio>

#include "base/fd.hpp"

namespace platoon::link {

ContentHash::ContentHash() : state_(XXH3_createState(), XXH3_freeState) {
  XXH3_128bits_reset(state_.get());
}

void ContentHash::add(std::string_view bytes) {
  XXH3_128bits_update(state_.get(), bytes.data(), bytes.size());
}

std::string ContentHash::hex() const {
  const XXH128_hash_t hash = XXH3_128bits_digest(state_.get());
  char text[33];
  std::snprintf(text, sizeof text, "%016" PRIx64 "%016" PRIx64, hash.high64, hash.low64);
  return text;
}

void read_in_pieces(const std::string& path, const TakeBytes& take) {
  thread_local std::string buffer(std::size_t{1} << 20, '\0');
  // A pipe may have taken the file's place since it was listed.
  const Fd file(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  while (true) {
    const ssize_t count =
        file ? TEMP_FAILURE_RETRY(::read(file.get(), buffer.data(), buffer.size())) : -1;
    if (count < 0) throw_errno("cannot read " + path);
    if (count == 0) return;
    take({buffer.data(), static_cast<std::size_t>(count)});
  }
}

std::string hash_of_file(const std::string& path) {
  ContentHash hash;
  read_in_pieces(path, [&hash](std::string_view bytes) { hash.add(bytes); });
  return hash.hex();
}

std::string hash_or_empty(const std::string& path) {
  try {
    return hash_of_file(path);
  } catch (const std::system_error&) {
    return "";
  }
}

}  // namespace platoon::link
