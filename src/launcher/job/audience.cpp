#include "launcher/job/audience.hpp"

#include <csignal>

#include <fmt/core.h>

namespace platoon::launcher {
namespace {

// Long enough for an interpreter to find that its script is missing, which is better learnt before
// logging out.
constexpr std::chrono::milliseconds kTrialBeforeDetaching{500};

}  // namespace

Audience::Audience(EventLoop& loop, Console& console, const config::Plan& plan,
                   const Roster& roster, watch::IndexEntry job, Handlers handlers)
    : console_(console),
      plan_(plan),
      job_(std::move(job)),
      handlers_(std::move(handlers)),
      measurement_(loop, roster, handlers_.send),
      reception_(loop, job_.id,
                 {handlers_.snapshot,
                  [this](const watch::Request& request, const Reply& reply) {
                    std::visit([&](const auto& body) { serve(body, reply); }, request);
                  }}),
      detach_timer_(loop) {}

void Audience::announce() {
  const std::string problem = listing_.emplace(job_).problem();
  // Containers often have no home to write to, and whoever watches a job sees how it ends.
  if (problem.empty() || !plan_.detach.value) return;
  console_.say(
      fmt::format("warning: {}; `platoon ps` will list this job only while it runs", problem));
}

void Audience::process_started(int host, int rank) {
  if (rank != plan_.input_rank.value) return;
  input_.open([this, host](const link::Input& input) { handlers_.send(host, input); });
  if (!plan_.detach.value) console_.show(WantInput{});
}

void Audience::job_is_up() {
  if (!plan_.detach.value || has_detached_) return;
  detach_timer_.start(kTrialBeforeDetaching, [this] {
    console_.inform("the job is detached; use `platoon ps`, `logs`, `attach` and `stop`");
    detach();
  });
}

void Audience::detach() {
  if (plan_.detach.value && !std::exchange(has_detached_, true)) console_.detach(job_.id);
}

void Audience::attempt_ended() {
  job_is_ending();
  input_.close();
}

void Audience::close(bool has_succeeded) {
  listing_.reset();
  reception_.close();
  if (has_succeeded) detach();
}

void Audience::take_front_end_input(std::string bytes) {
  input_.offer(std::move(bytes), [this] { console_.show(WantInput{}); });
}

void Audience::serve(const watch::AskStop& stop, const Reply&) {
  handlers_.interrupt(SIGTERM);
  // As a Ctrl-C does that follows another signal.
  if (stop.skips_grace) handlers_.interrupt(SIGINT);
}

void Audience::serve(const link::Measure& measure, const Reply& reply) {
  measurement_.ask(measure, [this, reply](const watch::Readings& readings) {
    reply(handlers_.snapshot());
    reply(readings);
  });
}

void Audience::serve(const link::Input& input, const Reply& reply) {
  if (plan_.input_rank.value) input_.offer(input.bytes, [reply] { reply(WantInput{}); });
}

}  // namespace platoon::launcher
