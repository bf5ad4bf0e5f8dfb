#pragma once

// Starts the agent on a remote host. It sends a script to the host's shell, which runs the agent
// from a cache and first asks for a copy if the cache lacks it.

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "base/event_loop.hpp"
#include "base/problem.hpp"

namespace platoon::launcher {

// The agent as it is sent to hosts.
struct AgentImage {
  AgentImage(std::string agent_path, std::string for_machine);  // throws std::system_error

  std::string path;
  std::string machine;
  std::string bytes;
  std::string key;  // a hash of the bytes
};

// The installed agents, one for each processor. Each is read when a host first needs it.
class AgentImages {
 public:
  void add(AgentImage image);
  const AgentImage& own();  // throws std::system_error
  // Null if there is none. `system` is what `uname -sm` prints.
  const AgentImage* find(std::string_view system);

 private:
  const AgentImage& of(const std::string& machine);

  std::map<std::string, AgentImage> by_machine_;
};

class AgentDelivery {
 public:
  struct Handlers {
    Callback on_heard;                // the script runs, so the login has succeeded
    std::function<void(Fd)> on_done;  // what comes next on the socket is the agent's
    std::function<void(const std::string& fault)> on_end;  // empty if the peer closed its end
  };

  // Handlers run from the loop, and must not destroy this.
  AgentDelivery(EventLoop& loop, Fd socket, AgentImages& images, Handlers handlers);

  void close() { socket_.reset(); }

  bool is_sending() const { return is_sending_; }
  // The last line that the login printed.
  const std::string& login_output() const { return login_output_; }
  // Why the host could not use the launcher's agent, and tries one that is installed there. If that
  // fails too, this is the problem to report.
  const std::optional<Problem>& obstacle() const { return obstacle_; }

 private:
  void read();
  void take_line(const std::string& line);
  void write();

  std::optional<AsyncFd> socket_;
  AgentImages& images_;
  const AgentImage* image_;
  Handlers handlers_;
  std::string line_;
  std::string text_;         // the script, or the agent's path
  std::string_view unsent_;  // the rest of `text_`, or of a piece of the image
  std::size_t bytes_read_ = 0;
  bool is_sending_ = false;
  std::string login_output_;
  std::optional<Problem> obstacle_;
};

}  // namespace platoon::launcher
