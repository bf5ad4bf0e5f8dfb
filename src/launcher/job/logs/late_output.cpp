#include "launcher/job/logs/late_output.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "base/wire.hpp"

namespace platoon::launcher {

void LateOutput::expect(HostId host, int attempt, std::shared_ptr<StreamLogs> logs) {
  sources_[host].push_back({attempt, std::move(logs)});
}

bool LateOutput::take(HostId host, const link::ToLauncher& message) {
  std::deque<Source>& sources = sources_[host];
  if (sources.empty()) return false;
  Source& source = sources.front();
  if (const auto* data = std::get_if<link::StreamData>(&message)) {
    if (data->stream >= source.logs->size())
      throw wire::Malformed("its agent sent output of a worker that does not exist");
    source.logs->write(data->stream, data->bytes);
    source.bytes += data->bytes.size();
    return true;
  }
  if (!std::holds_alternative<link::Cleared>(message))
    return std::holds_alternative<link::StreamEnd>(message);
  if (source.bytes > 0) {
    console_.say(fmt::format(
        "warning: the link to {} is slow, so the last {} of attempt {}'s output went to the logs "
        "alone",
        hosts_.name(host), count_of(source.bytes, "byte"), source.attempt));
  }
  source.logs->finish();
  sources.pop_front();
  return true;
}

void LateOutput::give_up(HostId host) {
  for (const Source& source : std::exchange(sources_[host], {})) {
    console_.say(fmt::format("warning: the last output of attempt {} on {} was lost with the link",
                             source.attempt, hosts_.name(host)));
    source.logs->finish();
  }
}

}  // namespace platoon::launcher
