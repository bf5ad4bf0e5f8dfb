#include "launcher/hosts/devices/gpu_use.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/messages.hpp"

namespace platoon::launcher {
namespace {

// "ada's python (pid 4242, 20480 MiB)".
std::string describe_user(const link::GpuUser& user) {
  std::vector<std::string> facts;
  if (user.pid != 0) facts.push_back(fmt::format("pid {}", user.pid));
  if (user.memory_mib != 0) facts.push_back(fmt::format("{} MiB", user.memory_mib));
  const std::string program = user.program.empty() ? "an unseen process" : user.program;
  return config::printable(fmt::format("{}{}{} ({})", user.user, user.user.empty() ? "" : "'s ",
                                       program, join(facts, ", ")));
}

}  // namespace

std::string describe_claimant(const link::Claimant& who) {
  if (who.job.empty()) return "a job that is starting";
  return config::printable(fmt::format("{}'s job {} ({})", who.user, who.name, who.job));
}

std::string describe_use(const VisibleGpu& gpu, const ClaimsSeen& seen) {
  constexpr std::size_t kUsersNamed = 3;
  std::vector<std::string> names;
  for (const link::Holder& holder : seen.claims.holders) {
    if (holder.who.job == seen.job_id || std::ranges::count(holder.gpus, gpu.key) == 0) continue;
    names.push_back(describe_claimant(holder.who));
  }
  // The programs on a GPU that is claimed are most likely the holder's workers.
  std::vector<link::GpuUser> users = names.empty() ? gpu.gpu.users : std::vector<link::GpuUser>();
  std::ranges::stable_sort(users, std::greater{}, &link::GpuUser::memory_mib);
  for (const link::GpuUser& user : users) names.push_back(describe_user(user));
  return names.empty() ? "" : "in use by " + first_few(names, kUsersNamed);
}

std::string why_not_free(const VisibleGpu& gpu, const ClaimsSeen& seen) {
  std::string use = describe_use(gpu, seen);
  const auto is_own_claim = [&](const link::Holder& holder) {
    return holder.who.job == seen.job_id && std::ranges::count(holder.gpus, gpu.key) > 0;
  };
  if (!use.empty() || std::ranges::any_of(seen.claims.holders, is_own_claim)) return use;
  for (const link::Waiter& waiter : seen.claims.waiters) {
    if (std::ranges::count(waiter.wanted, gpu.key) > 0) {
      return fmt::format("kept for {}, which waits", describe_claimant(waiter.who));
    }
  }
  return "";
}

}  // namespace platoon::launcher
