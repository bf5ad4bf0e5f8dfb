#include "link/frames.hpp"

#include "base/wire.hpp"
#include "link/messages.hpp"

namespace platoon::link {
namespace {

constexpr std::size_t kHeaderBytes = sizeof(std::uint32_t);
constexpr std::size_t kMaxLoginOutputBytes = std::size_t{1} << 20;

}  // namespace

std::string frame(std::string_view payload) {
  return wire::encode(static_cast<std::uint32_t>(payload.size())).append(payload);
}

void FrameReader::append(std::string_view bytes) {
  buffer_.erase(0, std::exchange(used_, 0));
  buffer_ += bytes;
}

std::optional<std::string_view> FrameReader::next() {
  if (awaits_greeting_ && !skip_greeting()) return std::nullopt;
  const std::string_view rest = std::string_view(buffer_).substr(used_);
  if (rest.size() < kHeaderBytes) return std::nullopt;
  const std::size_t length = wire::decode<std::uint32_t>(rest.substr(0, kHeaderBytes));
  if (length > kMaxFrameBytes) throw wire::Malformed("a message is larger than 16 MiB");
  if (rest.size() < kHeaderBytes + length) return std::nullopt;
  used_ += kHeaderBytes + length;
  return rest.substr(kHeaderBytes, length);
}

bool FrameReader::skip_greeting() {
  const std::size_t greeting = buffer_.find(kGreeting);
  const std::size_t line_end = buffer_.find('\n', greeting);
  if (line_end == std::string::npos) {
    if (buffer_.size() <= kMaxLoginOutputBytes) return false;
    throw wire::Malformed("the login printed over 1 MiB before the agent started");
  }
  const std::size_t version = greeting + kGreeting.size();
  if (buffer_.compare(version, line_end - version, kVersion) != 0) {
    throw wire::Malformed(
        "its agent is of another version of Platoon; install the same one on every host");
  }
  used_ = line_end + 1;
  awaits_greeting_ = false;
  return true;
}

}  // namespace platoon::link
