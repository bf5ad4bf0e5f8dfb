#include "launcher/job/monitor/final_stacks.hpp"

namespace platoon::launcher {

FinalStacks::FinalStacks(StackQuery& query, std::optional<JobStacks> earlier, Callback on_taken)
    : earlier_(std::move(earlier)),
      request_(query.read({.depth = link::ReadStacks::Depth::all,
                           .timeout_ms = 5000,
                           .with_flight_recorder = true,
                           .ras = link::ReadStacks::Ras::always},
                          [this, on_taken = std::move(on_taken)](StackReadings readings) {
                            taken_ = std::move(readings.rounds.front());
                            taken_at_ = Clock::now();
                            on_taken();
                          })) {}

JobStacks FinalStacks::with_errors(const Roster& roster, const OutputOf& output_of) const {
  JobStacks job = taken_;
  std::size_t timed_out = 0;
  for (auto& [rank, stacks] : job.ranks) {
    const FinalOutput output = output_of(roster.worker(rank).id);
    const std::optional<Symptom>& error = output.symptom;
    if (!error || !error->lost_peer) continue;
    timed_out += error->timed_out ? 1 : 0;
    // The stop makes any rank lose its peers, and so does coming to the collective too late.
    const bool was_at_work = stacks.position.kind == Position::Kind::away && error->at > taken_at_;
    if (!was_at_work) stacks = as_waiting(rank, std::move(stacks), output.text);
  }
  // Each has then begun a collective that never ended, however far its CPU had run ahead.
  if (timed_out == job.ranks.size()) job.lags.clear();
  return job;
}

RankStacks FinalStacks::as_waiting(int rank, RankStacks stacks, std::string_view output) const {
  const link::Frames traceback = frames_in_traceback(output);
  // A script that has ended may wait again as Python exits, as for its process group's threads.
  const bool has_left_script = stacks.position.frames.empty() && !traceback.empty();
  if (stacks.position.waits() && !has_left_script) return stacks;
  RankStacks waiting{stacks.host, {{.threads = {{.frames = traceback}}}}};
  waiting.position = position_of(waiting.processes);
  if (waiting.position.frames.empty() && earlier_ && earlier_->ranks.contains(rank) &&
      earlier_->ranks.at(rank).position.waits()) {
    return earlier_->ranks.at(rank);
  }
  if (!waiting.position.waits()) waiting.position.operation = "a collective";
  waiting.position.kind = Position::Kind::in_collective;
  return waiting;
}

}  // namespace platoon::launcher
