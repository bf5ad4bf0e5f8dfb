#include "launcher/job/report/error_file.hpp"

#include <algorithm>

#include <nlohmann/json.hpp>

#include "launcher/job/report/printed_error.hpp"

namespace platoon::launcher {

void RecordedErrors::add(ProcessId id, const link::RecordedError& file, Clock::time_point now) {
  const auto json = nlohmann::json::parse(file.json, nullptr, /*allow_exceptions=*/false);
  const std::chrono::milliseconds age =
      std::clamp<std::chrono::milliseconds>(std::chrono::milliseconds(file.age_ms), {}, kSlowExit);
  // torchrun takes the last form too.
  for (const char* path : {"/message/extraInfo/py_callstack", "/message/message", "/message"}) {
    const nlohmann::json::json_pointer pointer(path);
    if (!json.contains(pointer) || !json.at(pointer).is_string()) continue;
    errors_[id] = {json.at(pointer).get<std::string>(), now - age};
    return;
  }
}

FinalOutput RecordedErrors::amend(ProcessId id, const FinalOutput& printed) const {
  const auto found = errors_.find(id);
  if (found == errors_.end() || (printed.symptom && printed.symptom->uncaught)) return printed;
  const auto& [text, at] = found->second;
  const std::optional<PrintedError> error = find_error(text + "\n");
  return {.text = text,
          .symptom = Symptom{at, error && error->lost_peer, true, error && error->timed_out}};
}

}  // namespace platoon::launcher
