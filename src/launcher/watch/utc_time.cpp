#include "launcher/watch/utc_time.hpp"

#include <ctime>

#include <fmt/core.h>

namespace platoon::launcher {

std::string utc_text(std::chrono::microseconds since_1970) {
  const std::time_t seconds = std::chrono::floor<std::chrono::seconds>(since_1970).count();
  std::tm parts{};
  ::gmtime_r(&seconds, &parts);
  char text[32];
  std::strftime(text, sizeof text, "%FT%T", &parts);
  return fmt::format("{}.{:06}Z", text, since_1970.count() % 1'000'000);
}

std::string utc_now() {
  return utc_text(std::chrono::floor<std::chrono::microseconds>(
      std::chrono::system_clock::now().time_since_epoch()));
}

}  // namespace platoon::launcher
