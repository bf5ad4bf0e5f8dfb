#include "worker/join.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "collectives/access.hpp"
#include "worker/interrupts.hpp"
#include "worker/solo_job.hpp"

namespace platoon::worker {

Group join(const std::function<std::unique_ptr<Job>()>& find_job,
           const std::function<void()>& interrupt_check, collectives::Clock::duration timeout) {
  try {
    std::unique_ptr<Job> job = find_job();
    const auto group = collectives::Communicator::join(
        job ? std::move(job) : make_solo_job(), {}, marking_interrupts(interrupt_check), timeout);
    // From here on nothing stands between the engine and the caller, so the check goes unmarked.
    group->engine()->set_interrupt_check(interrupt_check);
    return detail::Access::group_of(group);
  } catch (const collectives::Interruption& interruption) {
    std::rethrow_exception(interruption.thrown);
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

void check_members(std::vector<int> members, int rank, int job_size) {
  std::sort(members.begin(), members.end());
  if (!std::binary_search(members.begin(), members.end(), rank)) {
    throw Error("only its members form a group, and this worker is not among them");
  }
  if (members.front() < 0 || members.back() >= job_size ||
      std::adjacent_find(members.begin(), members.end()) != members.end()) {
    throw Error(fmt::format("its ranks must differ, and be from 0 to {}", job_size - 1));
  }
}

}  // namespace platoon::worker
