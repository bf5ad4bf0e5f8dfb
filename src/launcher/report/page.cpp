#include "launcher/report/page.hpp"

#include <fmt/core.h>

#include "launcher/report/page_files.hpp"

namespace platoon::launcher::report {

std::string page_of(const config::Json& data) {
  // Only a '<' could end the script element early, and JSON has one only within a string.
  std::string json;
  for (const char byte : config::to_text(data, -1)) {
    if (byte == '<') {
      json += "\\u003c";
    } else {
      json += byte;
    }
  }
  return fmt::format(fmt::runtime(kPageHtml), fmt::arg("style", kPageStyle), fmt::arg("data", json),
                     fmt::arg("script", kPageScript));
}

}  // namespace platoon::launcher::report
