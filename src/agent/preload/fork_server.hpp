#pragma once

// The agent's handle on a fork server: a Python process that has imported modules, and forks
// processes that need not import them again. It forks twice, so that the new process is adopted by
// the agent. The server is exempt from attempts, and dies with the agent.
//
// Each packet is a word and perhaps a descriptor. Longer data is ServerFields in a memory file.
//   To the server:    setup FIELDS, first; learn FIELDS; worker SOCKET; agent SOCKET
//   From the server:  ready; or before it exits, "unfit REASON" or "unlearn MODULE"
//   To a SOCKET:      order FIELDS, a packet for each named descriptor, end; and after started, go
//   From a SOCKET:    "started PID", "cold REASON", or "stale REASON" if another server might do
// Closing a SOCKET before go cancels that start.

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/children.hpp"

namespace platoon::agent {

using ServerFields = std::map<std::string, std::vector<std::string>>;

// Each variable as NAME=VALUE.
std::vector<std::string> entries_of(const Environment& environment);

// Whether a read would not block. The event loop may report a socket whose number has just been
// reused as readable, and local_socket::receive would take that for its end.
bool has_input(const AsyncFd& socket);

struct ServerSpec {
  std::string path;
  std::vector<std::string> interpreter;  // argv[0] and Python's own options
  Environment environment;
  std::string folder;
  ProcessLimits limits;
  std::vector<std::string> modules;
  static auto fields(auto& self) {
    return std::tie(self.path, self.interpreter, self.environment, self.folder, self.limits,
                    self.modules);
  }
};

class ForkServer {
 public:
  enum class Scope { job, sweep };

  struct Handlers {
    std::function<void(const std::string& reason)> on_cold = [](const std::string&) {};
    std::function<void(const std::string& module)> on_unlearned = [](const std::string&) {};
    // The shared server that this one was forked from does not suit the job.
    std::function<void(const std::string& reason)> on_stale = [](const std::string&) {};
  };

  struct Order {
    std::string kind;  // "worker" or "agent"
    ServerFields fields;
    std::map<std::string, int> descriptors;  // these must stay open until `on_done`
    Clock::duration timeout{};
    std::function<void(ExitStatus)> on_exit;
    // Runs once, from the loop. If the pid is 0, the caller must start the process by itself.
    std::function<void(Child)> on_done;
  };
  struct Request;
  // Dropping it cancels the start. It must not outlive the server.
  using Pending = std::shared_ptr<Request>;

  ForkServer(EventLoop& loop, Children& children, ServerSpec spec, Scope scope, Handlers handlers);
  ForkServer(const ForkServer&) = delete;
  ~ForkServer() { stop(); }

  // Either of these comes first. `adopt` takes a fork of a sweep's server.
  void launch();
  void adopt(pid_t pid, Fd socket);

  // Empty while the server may be of use.
  const std::string& why_unfit() const { return why_unfit_; }
  // For when the server has to be launched again.
  void set_spec(ServerSpec spec) { spec_ = std::move(spec); }
  // Imports these too. Later starts wait for that.
  void learn(const std::vector<std::string>& modules);
  // Starts again with only what was learned before `module`, and learns no more.
  void unlearn(const std::string& module);
  // The server must not be unfit.
  Pending fork(Order order);

 private:
  std::vector<std::string> identity() const;
  void connect(Fd socket);
  void stop();
  void send_fields(const char* word, const ServerFields& fields);
  void watch_control();
  void read_control();
  void ended(const std::string& how);
  void give_up(const std::string& reason);
  std::vector<Pending> pending();
  void send(Request& request);
  void read_answer(Request& request);

  EventLoop& loop_;
  Children& children_;
  ServerSpec spec_;
  Scope scope_;
  Handlers handlers_;
  Child child_;
  pid_t exempt_pid_ = 0;
  std::optional<AsyncFd> control_;
  std::vector<std::weak_ptr<Request>> requests_;
  std::vector<std::string> learned_;
  std::string why_unfit_;
  int launches_ = 0;
  int deaths_ = 0;
  bool is_ready_ = false;
  bool is_adopted_ = false;
  bool learns_ = true;
};

}  // namespace platoon::agent
