#pragma once

// What git says of the user's project.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/children.hpp"
#include "launcher/snapshot/job_code.hpp"

namespace platoon::launcher {

// The nearest folder at or above `folder` that has a .git; empty if there is none. `folder` must
// have no symbolic link in it.
std::string git_work_tree_of(const std::string& folder);

// Waits for git's output. Nothing if git is not installed, or fails.
std::optional<std::string> ask_git(const Environment& environment, const std::string& folder,
                                   std::vector<std::string> arguments);

// Nothing outside a repository.
std::optional<GitState> git_state_of(const Environment& environment, const std::string& folder);

// The same, while a job starts, so that the job does not wait for git.
class GitStateQuery {
 public:
  GitStateQuery(EventLoop& loop, Children& children, const Environment& environment,
                const std::string& folder, std::function<void(const GitState&)> on_state);
  GitStateQuery(const GitStateQuery&) = delete;
  ~GitStateQuery();

  // Calls back, maybe at once, when git has answered or has had a few hundredths of a second.
  void when_done(Callback callback);

 private:
  void end_wait();

  Fd output_;
  Child git_;
  Timer patience_;
  Callback on_done_;
};

}  // namespace platoon::launcher
