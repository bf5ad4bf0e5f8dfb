#include "launcher/queue/allocation_end.hpp"

#include "base/text.hpp"
#include "launcher/watch/slurm/slurm_tools.hpp"

namespace platoon::launcher {
namespace {

constexpr Clock::duration kLongestAllocationPause = std::chrono::minutes(2);

}  // namespace

AllocationEnd::AllocationEnd(EventLoop& loop, Children& children, std::string slurm_job,
                             Callback on_end)
    : children_(children),
      slurm_job_(std::move(slurm_job)),
      on_end_(std::move(on_end)),
      timer_(loop) {
  ask_later();
}

void AllocationEnd::ask_later() {
  timer_.start(pause_, [this] { ask(); });
  pause_ = std::min(pause_ * 3 / 2, kLongestAllocationPause);
}

void AllocationEnd::ask() {
  const auto on_answer = [this](const ToolResult& result) {
    const watch::SlurmTask job{std::string(trim(result.output))};
    const bool has_ended = job.has_ended() || job.state == "COMPLETING" ||
                           result.error.find("Invalid job id") != std::string::npos;
    has_ended ? on_end_() : ask_later();
  };
  try {
    squeue_ = children_.run_tool(watch::slurm_tool({"squeue", "--noheader", "--states=all",
                                                    "--format=%T", "--jobs=" + slurm_job_}),
                                 on_answer);
  } catch (const std::runtime_error&) {
    ask_later();
  }
}

}  // namespace platoon::launcher
