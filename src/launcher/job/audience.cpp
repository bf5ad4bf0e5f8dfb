#include "launcher/job/audience.hpp"

#include <fmt/core.h>

namespace platoon::launcher {

Audience::Audience(EventLoop& loop, Console& console, const config::Plan& plan,
                   const Roster& roster, watch::IndexEntry job, Handlers handlers)
    : console_(console),
      plan_(plan),
      job_(std::move(job)),
      handlers_(std::move(handlers)),
      measurement_(loop, roster, handlers_.send),
      reception_(loop, job_.id,
                 {handlers_.snapshot, [this](const watch::Request& request, const Reply& reply) {
                    std::visit([&](const auto& body) { serve(body, reply); }, request);
                  }}) {}

void Audience::announce() {
  const std::string problem = watch::add_to_index(job_);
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
  if (!plan_.detach.value || std::exchange(has_detached_, true)) return;
  console_.inform("the job is detached; see to it with `platoon ps`, `logs`, `attach` and `stop`");
  console_.detach(job_.id);
}

void Audience::take_front_end_input(std::string bytes) {
  input_.offer(std::move(bytes), [this] { console_.show(WantInput{}); });
}

void Audience::serve(const watch::AskStop&, const Reply&) { handlers_.stop(); }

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
