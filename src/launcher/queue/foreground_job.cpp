#include "launcher/queue/foreground_job.hpp"

#include <fmt/core.h>

#include "config/hosts/host_list.hpp"
#include "launcher/queue/queue_entry.hpp"

namespace platoon::launcher {
namespace {

class ForegroundJob final : public QueueEntry {
 public:
  ForegroundJob(const Context& context, Console& console, Launch launch, LingerClient* lingering)
      : QueueEntry(context, std::move(launch),
                   {.on_accepted =
                        [&console](const std::string&, const std::vector<std::string>& warnings) {
                          for (const std::string& warning : warnings)
                            console.say("warning: passing over " + warning);
                        },
                    .on_refused =
                        [this](const Problem& problem) {
                          code_ = problem.is_lack() ? kBadInput : kSystemFailed;
                          leave(problem.text());
                        },
                    .on_ended =
                        [this](const std::string& report) {
                          if (!report.empty()) leave(report);
                        }}),
        console_(console),
        lingering_(lingering) {}

  ~ForegroundJob() override { console_.listen({}); }

  ExitCode run() {
    if (!launch_.job.after.empty())
      console_.inform(fmt::format("waiting for the job {} to succeed", launch_.after_title));
    while (true) {
      console_.listen({.on_signal = [this](const Signalled& signalled) {
        if (!is_for_workers(signalled.signal)) stop(signalled);
      }});
      context_.loop.run();
      if (grant_ == nullptr) return code_;
      Grant& grant = *std::exchange(grant_, nullptr);
      const JobEnd end = run_granted(grant);
      for (const auto& [host, problem] : end.obstacles) {
        console_.say(fmt::format("warning: passing over {}: {}", grant.host(host).config.name,
                                 problem.text()));
      }
      request_.release(grant, end.obstacles);
      if (end.obstacles.empty()) {
        close();
        return end.code;
      }
      console_.copy_messages_to(nullptr);
      take_back();
    }
  }

 private:
  void start(Grant& grant) override {
    grant_ = &grant;
    context_.loop.stop();
  }

  JobEnd run_granted(Grant& grant) {
    const JobSpec job = grant.narrow(launch_.job);
    const Connector::Carrier by_grant = [&grant](const config::Host& host, Fd socket,
                                                 Transport::OnEnd on_end) {
      return grant.link_to(config::identity(host)).carry(std::move(socket), std::move(on_end));
    };
    return run_job(context_.loop, context_.children, console_, job,
                   lingering_ != nullptr ? lingering_->carrier(/*is_for_workers=*/true) : by_grant,
                   Handover{grant.start_in(folder().path()), duplicate(hand_over().get())});
  }

  void stop(const Signalled& request) override {
    console_.note_stop(request.signal);
    is_accepted() ? QueueEntry::stop(request) : leave("");
  }

  void keep_waiting() override {
    const config::Plan& plan = launch_.job.plan;
    // The GPUs of the job before it are released a moment after its end.
    if (!plan.wait.value && launch_.job.after.empty()) {
      return give_up(
          {.kind = "host",
           .message = fmt::format("it needs {}\n  add --wait to queue it", request_.waits_for())},
          kBadInput);
    }
    if (!std::exchange(has_waited_, true)) console_.inform("waiting for " + request_.waits_for());
  }

  void give_up(const JobStatus::Failure& cause, ExitCode code) override {
    code_ = code;
    QueueEntry::give_up(cause, code);
  }

  void leave(const std::string& report) {
    if (!report.empty()) console_.say(report);
    context_.loop.stop();
  }

  Console& console_;
  LingerClient* lingering_;
  Grant* grant_ = nullptr;
  ExitCode code_ = kOtherFailure;
  bool has_waited_ = false;
};

}  // namespace

ExitCode wait_and_run(EventLoop& loop, Children& children, Console& console, Launch launch,
                      LingerClient* lingering) {
  Allocator allocator(loop, children, console);
  if (lingering != nullptr)
    allocator.links().carrier = lingering->carrier(/*is_for_workers=*/false);
  return ForegroundJob({loop, children, allocator, /*is_detached=*/false}, console,
                       std::move(launch), lingering)
      .run();
}

}  // namespace platoon::launcher
