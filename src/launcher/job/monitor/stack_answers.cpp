#include "launcher/job/monitor/stack_answers.hpp"

#include "launcher/hangs/merged_stacks.hpp"
#include "launcher/watch/utc_time.hpp"
#include "link/frames.hpp"

namespace platoon::launcher {
namespace {

constexpr int kWaitRounds = 12;

}  // namespace

void StackAnswers::serve(const watch::AskStacks& question, const Reply& reply) {
  using Depth = link::ReadStacks::Depth;
  const auto place = for_stacks_.emplace(for_stacks_.end());
  const auto answer = [=, this](const StackReadings& readings) {
    const JobStacks& job = readings.rounds.front();
    // Some of the ranks cannot tell whom they wait for.
    const bool has_all = std::ssize(job.ranks) == roster_.worker_count();
    MergedStacks merged = merge_stacks(job, has_all ? diagnose(job, Tense::present) : Diagnosis{},
                                       [&question](int) { return question.wants_native; });
    merged.time = utc_now();
    merged.attempt = roster_.attempt;
    std::string json = to_json(merged);
    if (json.size() > link::kMaxFrameBytes - 16) json.clear();
    reply(watch::StacksText{std::move(json)});
    for_stacks_.erase(place);
  };
  *place = query_.read({.depth = question.wants_native ? Depth::all_native : Depth::all,
                        .ranks = question.ranks,
                        .timeout_ms = watch::kStacksTimeout.count(),
                        .with_flight_recorder = question.ranks.empty(),
                        .ras = link::ReadStacks::Ras::if_needed},
                       answer);
}

void StackAnswers::serve(const watch::AskWaits& question, const Reply& reply) {
  if (roster_.world_size() < 2) return reply(watch::Waits{});
  awaiting_waits_.push_back(reply);
  if (awaiting_waits_.size() > 1) return;
  for_waits_ = query_.read({.rounds = kWaitRounds,
                            .window_ms = question.window_ms,
                            .timeout_ms = question.window_ms + watch::kWaitsOvertime.count(),
                            .ras = link::ReadStacks::Ras::if_needed},
                           [this](const StackReadings& readings) {
                             const watch::Waits waits{profile_waits(readings.rounds)};
                             for (const Reply& client : std::exchange(awaiting_waits_, {}))
                               client(waits);
                           });
}

}  // namespace platoon::launcher
