#include "launcher/watch/utc_time.hpp"

#include <ctime>

#include <fmt/core.h>

#include "base/text.hpp"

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

std::optional<std::chrono::microseconds> parse_utc(const std::string& text) {
  std::tm parts{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S.", &parts);
  // Callers count in nanoseconds since 1970, which overflow in 2262.
  const int year = 1900 + parts.tm_year;
  if (rest == nullptr || year < 1970 || year > 2261) return std::nullopt;
  const std::optional<unsigned> fraction = parse_number<unsigned>(std::string(rest).substr(0, 6));
  if (!fraction) return std::nullopt;
  return std::chrono::seconds(::timegm(&parts)) + std::chrono::microseconds(*fraction);
}

}  // namespace platoon::launcher
