#pragma once

// Picks a job's framework, checks it against the program, and adds what it needs to the Start
// messages.

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "launcher/job/frameworks/framework.hpp"

namespace platoon::launcher {

// Changes the defaults that do not suit the plan's framework.
void adapt_to_framework(config::Plan& plan);

// A problem if the program uses an MPI that the plan's framework does not serve.
std::optional<Problem> framework_mismatch(const config::Plan& plan, const link::MpiUse& use);

// "--framework mpich": what a user is to write for that use.
std::string option_for(const link::MpiUse& use);

// The set-up of one attempt. Its arguments must outlive it.
class FrameworkSetup {
 public:
  // Throws std::runtime_error if only the PMIx server would do, and it is not installed.
  FrameworkSetup(const config::Plan& plan, const std::vector<HostSetup>& hosts);

  // What to tell the user of a framework that was picked, or is served in part. May be empty.
  const std::string& notice() const { return notice_; }
  bool is_mpi() const { return framework_->is_mpi(); }
  // `start` is for `hosts[place]`.
  void add_to(link::Start& start, int place) const;

 private:
  void load_pmix_servers();

  const std::vector<HostSetup>& hosts_;
  const std::vector<std::string> endpoints_;
  const Framework* framework_;
  std::string notice_;
  link::MpiSetup mpi_;
  std::map<std::string, std::string> pmix_servers_;  // the programs, by processor
};

}  // namespace platoon::launcher
