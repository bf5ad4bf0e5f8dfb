// `platoon gpus`: asks every host for its GPUs and claims, once or again and again.

#include <unistd.h>

#include <algorithm>
#include <deque>

#include "launcher/commands/commands.hpp"
#include "launcher/commands/gpus/lab_view.hpp"
#include "launcher/commands/host_command.hpp"
#include "launcher/commands/launching.hpp"
#include "launcher/job/start/worker_environment.hpp"
#include "launcher/terminal/console.hpp"

namespace platoon::launcher {
namespace gpus {
namespace {

using namespace std::chrono_literals;

// A glance should not wait as long for a host that is down as a job does.
constexpr config::Seconds kGlanceTimeout = 5s;
constexpr Clock::duration kRefreshInterval = 1s;
constexpr Clock::duration kRetryPause = 5s;
// Servers lock out a user whose logins keep failing.
constexpr Clock::duration kRefusedLoginPause = 5min;

struct Style {
  bool watches = false;
  bool has_bars = false;
  bool has_colour = false;
};

class GpuSurvey {
 public:
  GpuSurvey(HostCommand& command, Style style) : command_(command), style_(style) {
    for (std::size_t i = 0; i < hosts_.ids().size(); ++i) entries_.emplace_back(connector_.loop);
    // The first frame waits only so long for the slowest host.
    if (style_.watches) frame_timer_.start(kRefreshInterval, [this] { draw(); });
  }

 private:
  struct Entry {
    explicit Entry(EventLoop& loop) : timer(loop) {}

    link::ListGpus question;
    std::optional<Result<link::GpusListed>> answer;
    PendingRequest request;
    Timer timer;  // for the next question or login
  };

  Entry& entry_of(HostId host) { return entries_[number_of(host)]; }

  void greet(HostId host, const link::Hello& hello) {
    entry_of(host).question = {
        inherited_environment(hello.login_environment, connector_.environment, hosts_[host].host()),
        3 * connector_.host_timeout.count(), /*with_loads=*/true};
    ask(host);
  }

  void ask(HostId host) {
    Entry& entry = entry_of(host);
    entry.request = hosts_.ask(host, entry.question, kNoDeadline,
                               [this, host, &entry](Result<link::GpusListed> result) {
                                 entry.timer.start(kRefreshInterval, [this, host] { ask(host); });
                                 take(host, std::move(result));
                               });
  }

  void lose(HostId host, const Problem& problem) {
    Entry& entry = entry_of(host);
    entry.request.reset();
    entry.timer.start(
        problem.code == Problem::Code::login_failed ? kRefusedLoginPause : kRetryPause,
        [this, host] { hosts_.reconnect(host); });
    take(host, {problem});
  }

  void take(HostId host, Result<link::GpusListed> result) {
    if (!style_.watches) entry_of(host).timer.cancel();
    const bool was_awaited = !std::exchange(entry_of(host).answer, std::move(result));
    if (!was_awaited || ++answered_ < entries_.size()) return;
    // A question from a later login would interrupt the display.
    connector_.prompts.stop();
    style_.watches ? draw() : command_.finish(text(2), kSuccess);
  }

  void draw() {
    frame_timer_.start(kRefreshInterval, [this] { draw(); });
    if (!connector_.prompts.is_open()) command_.show_frame(text(-1));
  }

  std::string text(int json_indent) {
    LabView lab;
    for (const HostId host : hosts_.ids()) lab.add(hosts_.name(host), entry_of(host).answer);
    return command_.wants_json ? as_json(lab, json_indent)
                               : as_table(lab, style_.has_bars, style_.has_colour);
  }

  HostCommand& command_;
  Style style_;
  Connector& connector_ = command_.connector;
  HostSet hosts_{
      connector_,
      connector_.plan.hosts,
      {.on_connected = [this](HostId host, const link::Hello& hello) { greet(host, hello); },
       .on_lost = [this](HostId host, const Problem& problem) { lose(host, problem); }}};
  std::deque<Entry> entries_;
  std::size_t answered_ = 0;
  Timer frame_timer_{connector_.loop};
};

}  // namespace
}  // namespace gpus

int gpus_command(std::vector<std::string> arguments) {
  // The job process has no terminal to ask.
  const gpus::Style style{std::erase(arguments, "--watch") > 0, is_screen(STDOUT_FILENO),
                          takes_colour(STDOUT_FILENO)};
  const auto adjust = [](config::Plan& plan) {
    refuse_experiment(plan);
    if (plan.host_timeout.is_default()) plan.host_timeout.value = gpus::kGlanceTimeout;
    report_lost_jobs();
  };
  const auto survey = [&](HostCommand& command) {
    gpus::GpuSurvey running(command, style);
    return command.run();
  };
  return run_host_command("gpus", std::move(arguments), survey, adjust);
}

}  // namespace platoon::launcher
