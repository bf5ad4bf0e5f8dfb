#include "launcher/terminal/startup_progress.hpp"

#include <map>
#include <vector>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/terminal/console.hpp"

namespace platoon::launcher {
namespace {

constexpr std::chrono::milliseconds kInterval{200};
constexpr std::size_t kNamesShown = 3;

}  // namespace

StartupProgress::StartupProgress(EventLoop& loop, Console& console, std::size_t hosts)
    : console_(console), hosts_(hosts), timer_(loop) {}

StartupProgress::Step StartupProgress::begin(const char* doing, std::string name) {
  if (!timer_.pending()) timer_.start(kInterval, [this] { draw(); });
  const auto entry = entries_.insert(entries_.end(), {doing, std::move(name)});
  return {nullptr, [this, entry](void*) {
            entries_.erase(entry);
            if (entries_.empty() && std::exchange(is_shown_, false)) console_.show(StatusLine{});
          }};
}

void StartupProgress::draw() {
  if (entries_.empty()) return;
  is_shown_ = true;
  console_.show(StatusLine{text()});
  timer_.start(kInterval, [this] { draw(); });
}

std::string StartupProgress::text() const {
  std::map<std::string, std::vector<std::string>> names_by_doing;
  for (const Entry& entry : entries_) names_by_doing[entry.doing].push_back(entry.name);
  std::vector<std::string> parts;
  parts.reserve(names_by_doing.size());
  for (const auto& [doing, names] : names_by_doing)
    parts.push_back(doing + " " + first_few(names, kNamesShown));
  return fmt::format("platoon: waiting for {} of {}: {}", std::min(entries_.size(), hosts_),
                     count_of(hosts_, "host"), join(parts, "; "));
}

}  // namespace platoon::launcher
