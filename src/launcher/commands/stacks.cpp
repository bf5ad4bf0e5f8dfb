// `platoon stacks`: shows where each rank of a job is, or was when the job hung.

#include <unistd.h>

#include <fmt/core.h>

#include "config/error.hpp"
#include "config/messages.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/commands/remote_jobs.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/hangs/stacks_text.hpp"
#include "launcher/watch/cells.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kMaxSavedStacksBytes = std::size_t{256} << 20;
constexpr int kFewestScreenLines = 24;

// Those of the latest attempt that has saved any.
std::optional<MergedStacks> saved_stacks_of(const watch::JobView& job) {
  for (int attempt = job.attempt; attempt >= 0; --attempt) {
    const std::string path = job.folder + "/" + attempt_folder(attempt) + kStacksFile;
    if (auto saved = merged_stacks_from_json(read_file_or_empty(path, kMaxSavedStacksBytes)))
      return saved;
  }
  return std::nullopt;
}

// What keeps the workers from being read now.
std::string obstacle_to_reading(const watch::KnownJob& job) {
  const watch::JobView& view = job.view();
  if (view.is_over() || !view.other_user.empty() || view.world_size() == 0)
    return watch::describe_job(view);
  if (job.unreachable()) return describe_unreachable(job);
  if (view.is_elsewhere) {
    return fmt::format("{} was launched on {}; run this command there", watch::title_of(view),
                       config::printable(view.launcher_host));
  }
  if (view.state != "unresponsive" && !job.reads_stacks()) {
    return watch::title_of(view) +
           " was launched by another release of Platoon, so this one cannot read it";
  }
  return watch::title_of(view) +
         " gives no stacks; if it has thousands of ranks, choose some with --rank";
}

}  // namespace

int stacks_command(const config::Query& query) {
  watch::KnownJob job = find_job(query);
  const watch::JobView& view = job.view();
  if (view.sweep) {
    throw config::Error(fmt::format("{} is a sweep; name one of its runs, such as {}",
                                    watch::title_of(view), run_id(view.id, 1)));
  }
  reach_other_hosts({&job, 1});
  check_ranks(view, query);
  const auto is_wanted = [&query](int rank) { return !query.ranks || query.ranks->contains(rank); };
  watch::AskStacks question{.wants_native = query.native};
  for (const int rank : view.ranks()) {
    if (query.ranks && is_wanted(rank)) question.ranks.push_back(rank);
  }
  std::optional<MergedStacks> stacks = merged_stacks_from_json(job.read_stacks(question));
  if (!stacks || stacks->stacks.empty() || view.is_over()) {
    stacks = saved_stacks_of(view);
    const std::string obstacle = obstacle_to_reading(job);
    if (!stacks) {
      say(obstacle + (view.is_over() ? "; it saved no stacks, as only a job that hangs does" : ""));
      return kSystemFailed;
    }
    say(fmt::format("{}; these stacks were saved {} ago{}", obstacle,
                    watch::time_between(stacks->time, ""),
                    view.attempt == 0 ? "" : fmt::format(", in attempt {}", stacks->attempt)));
    narrow(*stacks, is_wanted, query.native);
  }
  if (query.json) return print(to_json(*stacks));
  StacksLayout layout{.is_whole = query.ranks.has_value(),
                      .has_colour = takes_colour(STDOUT_FILENO)};
  if (is_screen(STDOUT_FILENO))
    layout.lines = std::max(height_of(STDOUT_FILENO), kFewestScreenLines) - 2;
  return print(as_text(*stacks, layout));
}

}  // namespace platoon::launcher
