#pragma once

// Recognises a launcher that an operator, a cloud service or another launcher has started as one of
// several processes. `platoon run` can neither join the others nor reach their hosts, so it says
// so, whereas `platoon torchrun` takes its place among them.

#include <optional>
#include <string>
#include <vector>

#include "config/context.hpp"
#include "config/plan.hpp"

namespace platoon::config {

// What another launcher says of this process.
struct OuterTask {
  std::string launcher;  // as in a sentence
  int rank = 0;
  int size = 0;  // 0: several, but it does not say how many
  // Only srun tells these. The nodes are those of the step, or of the job if the step has one task.
  std::vector<std::string> nodes;
  std::optional<int> node;  // this host's place among them
  bool is_first_on_node = true;
};

// Nothing if no launcher has started this process, or if it is in an interactive shell. Throws
// Error.
std::optional<OuterTask> find_outer_task(const LaunchContext& context);

// Warns if a job on `hosts` is unlikely to be the one that was meant. `are_chosen` tells that the
// command line or a variable names the hosts, and `are_allocated` that a scheduler does.
void check_outer_launcher(const std::vector<Host>& hosts, bool are_chosen, bool are_allocated,
                          const LaunchContext& context, const Warn& warn);

}  // namespace platoon::config
