#include "launcher/job/notify.hpp"

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/json.hpp"
#include "config/messages.hpp"
#include "config/options.hpp"
#include "launcher/job/logs/job_record.hpp"

namespace platoon::launcher {
namespace {

std::string notice_of(const JobStatus& job, const std::string& event, const std::string& detail) {
  const std::string news = event == "restart"       ? "restarts"
                           : event == "hang"        ? "seems hung"
                           : job.state == "stopped" ? "was stopped"
                                                    : job.state;
  return config::printable(fmt::format("{} ({}) {}{}{}", job.name, job.id, news,
                                       detail.empty() ? "" : ": ", split(detail, '\n').front()));
}

}  // namespace

void notify(Children& children, const NotifyHook& hook, LogFolder& logs, const JobStatus& job,
            const std::string& event, const std::string& detail) {
  if (hook.command.empty()) return;
  const std::string message = notice_of(job, event, detail);
  config::Json json{{"format_version", kFormatVersion},
                    {"time", utc_now()},
                    {"event", event},
                    {"message", message},
                    {"id", job.id},
                    {"name", job.name},
                    {"state", job.state},
                    {"logs", logs.path()}};
  json["job"] = config::Json::parse(to_json(job));

  // The command is the user's own. What it is told never becomes part of it.
  SpawnRequest request{.path = "/bin/sh",
                       .arguments = {"sh", "-c", hook.command},
                       .environment = config::without_outer_options(hook.environment),
                       .folder = hook.folder};
  request.environment["PLATOON_EVENT"] = event;
  request.environment["PLATOON_MESSAGE"] = message;
  Fd log;
  try {
    log = logs.open_log("notify.log");
  } catch (const std::system_error&) {
    // A full disk is news too, so the command runs without its log.
  }
  try {
    const Fd input = memory_file_of(config::to_text(json, -1));
    request.input = input.get();
    request.output = request.error = log.get();
    std::ignore = children.start(request, nullptr);
  } catch (const std::system_error& error) {
    write_all(log.get(), std::string(error.what()) + "\n");
  }
}

}  // namespace platoon::launcher
