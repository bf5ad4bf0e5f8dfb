#pragma once

// Starts child processes, and reports each one's exit through the event loop.

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/event_loop.hpp"
#include "base/process.hpp"

namespace platoon {

// What a helper program printed, cut to a bounded size, and how it ended.
struct ToolResult {
  ExitStatus status;
  std::string output;
  std::string error;
};

// A handle on a program that Children has started. Destroying the handle cancels the callback, and
// leaves the program running; it is still reaped.
class [[nodiscard]] Child {
 public:
  // 0 once the program has been reaped, since the pid may then pass to another process.
  pid_t pid() const { return state_ ? state_->pid : 0; }
  // These do nothing once the program has been reaped. `signal_group` reaches its descendants too.
  void signal(int number) const;
  void signal_group(int number) const;

 private:
  friend class Children;
  struct State {
    pid_t pid;
    std::function<void(ExitStatus)> on_exit;
  };
  std::shared_ptr<State> state_;
};

// Reaps every child of this process, adopted ones too. A process has one Children, which must
// outlive the last run of its loop.
class Children {
 public:
  explicit Children(EventLoop& loop);
  ~Children();

  // Both throw as `spawn` does.
  Child start(const SpawnRequest& request, std::function<void(ExitStatus)> on_exit);
  // Collects the program's error stream, and its output unless `request` sends that elsewhere.
  Child run_tool(SpawnRequest request, std::function<void(ToolResult)> on_exit);

  // Takes over a child that this process has inherited or adopted. The handle's pid is 0 if `pid`
  // is no child, or has been reaped.
  Child adopt(pid_t pid, std::function<void(ExitStatus)> on_exit);

  bool any() const;
  // Called whenever children have been reaped, after their own callbacks.
  void when_reaped(Callback callback) { on_reaped_ = std::move(callback); }
  // Called whenever the last child has been reaped.
  void when_none_left(Callback callback) { on_none_left_ = std::move(callback); }

 private:
  struct Running {
    std::weak_ptr<Child::State> child;
    // A tool's pipes are read until it ends, even if its Child has gone, or it would get SIGPIPE.
    std::shared_ptr<void> pipes;
  };

  void reap();

  EventLoop& loop_;
  std::map<pid_t, Running> running_;
  Callback on_reaped_;
  Callback on_none_left_;
};

}  // namespace platoon
