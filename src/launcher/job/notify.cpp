#include "launcher/job/notify.hpp"

#include <sys/mman.h>

#include <atomic>
#include <system_error>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/json.hpp"
#include "config/messages.hpp"
#include "config/options.hpp"
#include "launcher/job/logs/job_record.hpp"

namespace platoon::launcher {
namespace {

constexpr const char* kNotifyLogFile = "notify.log";
constexpr std::chrono::milliseconds kNotifyLogTimeout{500};
constexpr std::size_t kMaxKeptHookBytes = 64 << 10;

std::string notice_of(const JobStatus& job, const std::string& event, const std::string& detail) {
  const std::string news = event == "restart"       ? "restarts"
                           : event == "hang"        ? "seems hung"
                           : job.state == "stopped" ? "was stopped"
                                                    : job.state;
  return config::printable(fmt::format("{} ({}) {}{}{}", job.name, job.id, news,
                                       detail.empty() ? "" : ": ", split(detail, '\n').front()));
}

// Both a task of the writer and the loop try to start the command, and the first does.
struct HookStart {
  SpawnRequest request;
  std::string input;
  std::atomic<bool> is_taken = false;

  // Returns what went wrong.
  std::string run(const Fd& output, const std::function<void(const SpawnRequest&)>& start) {
    try {
      const Fd file = memory_file_of(input);
      request.input = file.get();
      request.output = request.error = output.get();
      start(request);
      return "";
    } catch (const std::system_error& error) {
      return std::string(error.what()) + "\n";
    }
  }
};

// Returns none on a full disk. That is news too, so the command then runs without its log.
Fd open_notify_log(LogFolder& folder) {
  try {
    return folder.open_log(kNotifyLogFile);
  } catch (const std::system_error&) {
    return {};
  }
}

// The output is kept in memory until the command ends, and is lost if this process ends first.
void start_without_disk(Children& children, HookStart& hook, LogWriter& logs) {
  // The folder may be on the same disk, and `spawn` would wait for it. Only the command does so.
  if (const std::string folder = std::exchange(hook.request.folder, ""); !folder.empty()) {
    const std::string command = hook.request.arguments.back();
    hook.request.arguments = {"sh", "-c", R"(cd -- "$0" && exec /bin/sh -c "$1" sh)", folder,
                              command};
  }
  const std::shared_ptr<Fd> output(new Fd(::memfd_create("platoon-notify", MFD_CLOEXEC)));
  const auto save = [output, &logs](ExitStatus) {
    if (!*output) return;
    logs.append(kNotifyLogFile, read_all(*output, kMaxKeptHookBytes), OutputLog::GapMark::message);
  };
  const std::string error = hook.run(
      *output, [&](const SpawnRequest& request) { logs.keep(children.start(request, save)); });
  if (!error.empty()) logs.append(kNotifyLogFile, error, OutputLog::GapMark::message);
}

}  // namespace

void notify(Children& children, const NotifyHook& hook, LogWriter& logs, const JobStatus& job,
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
                    {"logs", logs.path()},
                    {"logs_are_blocked", logs.is_blocked()}};
  json["job"] = config::Json::parse(to_json(job));

  // The command is the user's own. What it is told never becomes part of it.
  const auto start = std::make_shared<HookStart>();
  start->request = {.path = "/bin/sh",
                    .arguments = {"sh", "-c", hook.command},
                    .environment = config::without_outer_options(hook.environment),
                    .folder = hook.folder};
  start->request.environment["PLATOON_EVENT"] = event;
  start->request.environment["PLATOON_MESSAGE"] = message;
  start->input = config::to_text(json, -1);
  // Only the writer's thread can hand over the open log. Children reaps the command all the same.
  logs.post([start](LogFolder& folder) {
    if (start->is_taken) return;
    const Fd log = open_notify_log(folder);
    if (start->is_taken.exchange(true)) return;
    write_all(log.get(), start->run(log, [](const SpawnRequest& request) { spawn(request); }));
  });
  logs.wait(kNotifyLogTimeout);
  if (!start->is_taken.exchange(true)) start_without_disk(children, *start, logs);
}

}  // namespace platoon::launcher
