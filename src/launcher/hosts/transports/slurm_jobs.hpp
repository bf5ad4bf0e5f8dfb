#pragma once

// Asks scontrol about a Slurm job once for all its nodes, since a site may limit each user's calls.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/children.hpp"

namespace platoon::launcher {

class SlurmJobs {
 public:
  using OnAnswer = std::function<void(const ToolResult&)>;
  // Destroying it cancels its callback.
  using Question = std::shared_ptr<OnAnswer>;

  explicit SlurmJobs(Children& children) : children_(children) {}
  SlurmJobs(const SlurmJobs&) = delete;
  ~SlurmJobs();

  // What scontrol has said of `job`, if it has been asked and has succeeded.
  const ToolResult* details(const std::string& job) const;
  // Runs `scontrol`, unless it is running for this job already. Throws as `spawn` does.
  [[nodiscard]] Question ask(const std::string& job, const SpawnRequest& scontrol,
                             OnAnswer on_answer);

 private:
  struct Inquiry {
    Child scontrol;
    std::vector<std::weak_ptr<OnAnswer>> waiting;
    std::optional<ToolResult> details;
  };

  Children& children_;
  std::map<std::string, Inquiry> inquiries_;
};

}  // namespace platoon::launcher
