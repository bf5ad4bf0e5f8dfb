#include "launcher/job/job_control.hpp"

#include <csignal>

#include <fmt/core.h>

namespace platoon::launcher {
namespace {

// Long enough for an interpreter to find that its script is missing, which is better learnt before
// logging out.
constexpr std::chrono::milliseconds kDetachDelay{500};

}  // namespace

void InputRelay::offer(std::string bytes, Callback ask_for_more) {
  waiting_.push_back({{std::move(bytes)}, std::move(ask_for_more)});
  send_next();
}

void InputRelay::open(std::function<void(const link::Input&)> send) {
  send_ = std::move(send);
  taken();
}

void InputRelay::taken() {
  is_under_way_ = false;
  send_next();
}

void InputRelay::send_next() {
  if (!send_ || is_under_way_ || waiting_.empty()) return;
  const Piece piece = std::move(waiting_.front());
  waiting_.pop_front();
  is_under_way_ = true;
  send_(piece.input);
  if (!piece.input.bytes.empty()) piece.ask_for_more();
}

JobControl::JobControl(EventLoop& loop, Console& console, HostSet& hosts, const config::Plan& plan,
                       Measurement& measurement, StackAnswers& stacks, watch::IndexEntry job,
                       Fd socket, Handlers handlers)
    : console_(console),
      hosts_(hosts),
      plan_(plan),
      job_(std::move(job)),
      handlers_(std::move(handlers)),
      measurement_(measurement),
      stacks_(stacks),
      server_(loop, std::move(socket),
              {handlers_.snapshot,
               [this](const watch::ToServer& request, const Reply& reply) {
                 std::visit([&](const auto& body) { serve(body, reply); }, request);
               }}),
      detach_timer_(loop) {}

void JobControl::announce() {
  const std::string problem = registration_.emplace(job_).problem();
  // Containers often have no home to write to, and whoever watches a job sees how it ends.
  if (problem.empty() || !plan_.detach.value) return;
  console_.say(
      fmt::format("warning: {}; `platoon ps` will list this job only while it runs", problem));
}

void JobControl::process_started(const Roster::Process& process) {
  if (!process.rank() || process.rank() != plan_.input_rank.value) return;
  input_.open([this, host = process.host](const link::Input& input) { hosts_.send(host, input); });
  if (!plan_.detach.value) console_.show(WantInput{});
}

void JobControl::job_is_up() {
  if (!plan_.detach.value || has_detached_) return;
  detach_timer_.start(kDetachDelay, [this] {
    console_.inform("the job is detached; follow it with `platoon attach " + job_.id +
                    "`, and see `platoon ps`");
    detach();
  });
}

void JobControl::detach() {
  if (plan_.detach.value && !std::exchange(has_detached_, true)) console_.detach(job_.id);
}

void JobControl::attempt_ended() {
  job_is_ending();
  input_.close();
}

void JobControl::note_folder(const std::string& folder) {
  if (std::exchange(job_.folder, folder) != folder) registration_.emplace(job_);
}

void JobControl::close(bool has_succeeded) {
  registration_.reset();
  server_.close();
  if (has_succeeded) detach();
}

void JobControl::take_front_end_input(std::string bytes) {
  input_.offer(std::move(bytes), [this] { console_.show(WantInput{}); });
}

void JobControl::serve(const watch::AskStop& stop, const Reply&) {
  handlers_.interrupt({SIGTERM, stop.skips_grace ? Sender::stop_now : Sender::stop});
}

void JobControl::serve(const link::Measure& measure, const Reply& reply) {
  const auto place = measurements_.emplace(measurements_.end());
  *place = measurement_.ask(measure, [this, reply, place](const Usage& usage) {
    reply(handlers_.snapshot());
    reply(usage.readings);
    measurements_.erase(place);
  });
}

void JobControl::serve(const link::Input& input, const Reply& reply) {
  if (plan_.input_rank.value) input_.offer(input.bytes, [reply] { reply(WantInput{}); });
}

}  // namespace platoon::launcher
