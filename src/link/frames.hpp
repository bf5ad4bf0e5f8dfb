#pragma once

// Framing: on a byte stream, each message follows its 32-bit length.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace platoon::link {

// More than the kernel allows for a program's arguments and environment, which Prepare carries.
inline constexpr std::size_t kMaxFrameBytes = std::size_t{16} << 20;

// Puts the length before `payload`.
std::string frame(std::string_view payload);

// Cuts a byte stream into frames.
class FrameReader {
 public:
  // Skips all before the agent's greeting, such as what a login script prints.
  void expect_greeting() { awaits_greeting_ = true; }

  void append(std::string_view bytes);
  // The next whole payload, valid until `append`. Throws wire::Malformed.
  std::optional<std::string_view> next();

 private:
  bool skip_greeting();

  std::string buffer_;
  std::size_t used_ = 0;
  bool awaits_greeting_ = false;
};

}  // namespace platoon::link
