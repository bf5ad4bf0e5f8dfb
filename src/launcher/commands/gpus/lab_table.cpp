// The table of `platoon gpus`, which lab_view.hpp declares.

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/messages.hpp"
#include "launcher/commands/gpus/lab_view.hpp"
#include "launcher/terminal/tty.hpp"
#include "launcher/watch/cells.hpp"

namespace platoon::launcher::gpus {
namespace {

using watch::kNone;
using watch::Row;

constexpr int kBarWidth = 6;
constexpr const char* kFreeColour = "32";
constexpr const char* kClaimedColour = "36";
constexpr const char* kOutsideColour = "33";
constexpr const char* kTroubleColour = "31";

std::string age_of(std::int64_t since_ms) {
  return watch::span(std::chrono::milliseconds(link::unix_milliseconds() - since_ms));
}

std::string bar(std::int64_t part, std::int64_t whole) {
  const auto filled =
      std::clamp<std::int64_t>((2 * kBarWidth * part + whole) / (2 * whole), 0, kBarWidth);
  return fmt::format("[{:{}}] ", std::string(filled, '|'), kBarWidth);
}

std::string memory_cell(const GpuView& view, bool has_bar) {
  const std::int64_t used = view.use.used_mib;
  const std::int64_t all = view.gpu.memory_mib;
  if (all == 0) return used < 0 ? kNone : watch::size(used);
  if (used < 0) return watch::size(all);
  return fmt::format("{}{}/{}", has_bar ? bar(used, all) : "", watch::size(used), watch::size(all));
}

std::string load_cell(const GpuView& view, bool has_bar) {
  const int percent = view.use.busy_percent;
  return percent < 0 ? kNone : fmt::format("{}{}%", has_bar ? bar(percent, 100) : "", percent);
}

std::string holder_cell(const GpuView& view) {
  Row names;
  for (const link::Holder& holder : view.holders) {
    const link::Claimant& who = holder.who;
    names.push_back(who.job.empty() ? "a job that is starting"
                                    : fmt::format("{}: {} ({}) for {}", who.user, who.name, who.job,
                                                  age_of(holder.since_ms)));
  }
  for (const link::GpuUser& user : view.gpu.users) {
    // A holder's own programs are most likely its workers.
    const auto is_theirs = [&](const link::Holder& holder) {
      return user.user.empty() || holder.who.user == user.user;
    };
    if (std::ranges::any_of(view.holders, is_theirs)) continue;
    names.push_back(fmt::format("{}{}{}{}, outside Platoon",
                                user.user.empty() ? "" : user.user + ": ",
                                user.program.empty() ? "an unseen process" : user.program,
                                user.pid == 0 ? "" : fmt::format(" (pid {})", user.pid),
                                user.started_ms == 0 ? "" : " for " + age_of(user.started_ms)));
  }
  if (!view.obstacle.empty()) names.insert(names.begin(), view.obstacle);
  if (!names.empty()) return join(names, "; ");
  if (view.kept_for)
    return fmt::format("kept for {}: {} ({})", view.kept_for->user, view.kept_for->name,
                       view.kept_for->job);
  return view.has_unknown_users ? "unknown, since its users cannot be listed" : "free";
}

const char* health_cell(const GpuView& view) {
  if (!view.obstacle.empty()) return "bad";
  return view.gpu.concern.empty() ? "ok" : "suspect";
}

const char* colour_of(const GpuView& view) {
  if (!view.obstacle.empty() || !view.gpu.concern.empty()) return kTroubleColour;
  if (view.is_free()) return kFreeColour;
  return view.holders.empty() && !view.kept_for ? kOutsideColour : kClaimedColour;
}

// Without the maker, which leaves room for who holds it.
std::string type_cell(std::string_view name) {
  for (const std::string_view maker : {"NVIDIA ", "GeForce ", "AMD ", "Intel(R) "}) {
    if (name.starts_with(maker)) name.remove_prefix(maker.size());
  }
  return std::string(name);
}

// What a host has besides its GPUs. It takes the whole row, so that it widens no column.
Row remarks_on(const HostView& host) {
  Row remarks;
  for (const Problem& problem : host.problems)
    remarks.push_back(join(nonblank_lines(problem.text()), "; "));
  if (remarks.empty() && host.gpus.empty())
    remarks.emplace_back(host.has_answered ? "no GPU" : "no answer yet");
  for (const GpuView& view : host.gpus) {
    if (view.obstacle.empty() && !view.gpu.concern.empty())
      remarks.push_back(view.device + " " + view.gpu.concern);
  }
  for (const auto& [user, job, reason] : host.exclusions)
    remarks.push_back(fmt::format("left out of {}'s job {}: {}", user, job, reason));
  return remarks;
}

std::string gpu_table(const LabView& lab, bool has_bars, bool has_colour) {
  std::vector<Row> rows{{"HOST", "GPU", "TYPE", "MEMORY", "LOAD", "HEALTH", "HELD BY"}};
  std::vector<std::pair<std::string, const char*>> notes{{}};  // each row's remark and colour
  for (const HostView& host : lab.hosts) {
    for (const GpuView& view : host.gpus) {
      rows.push_back({host.name, view.device, type_cell(view.gpu.name), memory_cell(view, has_bars),
                      load_cell(view, has_bars), health_cell(view), holder_cell(view)});
      notes.emplace_back("", colour_of(view));
    }
    for (const std::string& remark : remarks_on(host)) {
      rows.push_back({host.name, ""});
      const bool is_trouble =
          !host.problems.empty() || !host.gpus.empty() || !host.exclusions.empty();
      notes.emplace_back(config::printable(remark), is_trouble ? kTroubleColour : nullptr);
    }
  }
  Row lines = split(config::align(rows), '\n');
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const auto& [remark, colour] = notes[i];
    lines[i] += remark;
    if (has_colour && colour != nullptr) lines[i] = coloured(lines[i], colour);
  }
  return join(lines, "\n");
}

std::string waiter_table(const std::vector<WaiterView>& waiters) {
  std::vector<Row> rows{{"WAITING", "NAME", "USER", "GPUS", "RUNS", "QUEUED", "HOSTS"}};
  for (const auto& [waiter, hosts] : waiters) {
    rows.push_back({waiter.who.job, waiter.who.name, waiter.who.user, std::to_string(waiter.size),
                    std::to_string(waiter.runs), age_of(waiter.who.queued_ms) + " ago",
                    watch::list_hosts(hosts)});
  }
  return config::align(rows);
}

}  // namespace

std::string as_table(const LabView& lab, bool has_bars, bool has_colour) {
  return gpu_table(lab, has_bars, has_colour) +
         (lab.waiters.empty() ? "" : "\n" + waiter_table(lab.waiters));
}

}  // namespace platoon::launcher::gpus
