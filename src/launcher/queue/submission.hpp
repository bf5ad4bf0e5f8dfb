#pragma once

// What is stored of each launch, so that `platoon rerun` can repeat it. That of a queued job holds
// the values of -e, and so only its user may read it. The environment is not stored: a rerun takes
// its caller's.
//
// A submission is the file ~/.local/state/platoon/submissions/ID: a line with its version, and then
// the encoding of base/wire.hpp. Users keep these across upgrades, so any change to the members
// raises the version, and the earlier forms must still be read. ID.next is a link to its rerun.

#include <optional>
#include <string>
#include <vector>

#include "config/context.hpp"
#include "config/sweep/sweep.hpp"
#include "launcher/snapshot/job_code.hpp"

namespace platoon::launcher {

struct Submission {
  config::Verb verb = config::Verb::run;
  std::vector<std::string> arguments;
  std::string folder;
  Environment option_variables;
  config::SavedFiles files;
  config::Sweep sweep;
  std::string after;  // the id that --after stood for
  JobCode code;       // empty without a snapshot

  // `folder`, or for a job with a snapshot its nearest parent if it has gone since.
  std::string folder_to_enter() const;

  static auto fields(auto& self) {
    return std::tie(self.verb, self.arguments, self.folder, self.option_variables, self.files,
                    self.sweep, self.after, self.code);
  }
};

// Nothing if there is none. Throws config::Error if it cannot be read.
std::optional<Submission> load_submission(const std::string& id);

// The end of the chain of reruns that starts at the job `id`; `id` itself if there has been none.
std::string latest_rerun_of(std::string id);
// Removes the last link of that chain. Returns false if it cannot.
bool forget_latest_rerun_of(const std::string& id);

}  // namespace platoon::launcher
