#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "base/event_loop.hpp"
#include "base/problem.hpp"

namespace platoon::launcher {

// The agent as it is sent to hosts.
struct AgentImage {
  explicit AgentImage(std::string agent_path);  // throws std::system_error

  std::string path;
  std::string bytes;
  std::string key;  // follows from the bytes
};

// Talks to the shell at the far end of a socket until that becomes the agent, sending the agent
// first if the host's cache lacks it.
class AgentDelivery {
 public:
  struct Handlers {
    Callback on_heard;                // the shell has spoken, so the login has succeeded
    std::function<void(Fd)> on_done;  // what comes next on the socket is the agent's
    std::function<void(const std::string& fault)> on_end;  // empty if the peer closed its end
  };

  // Handlers run from the loop, and must not destroy this.
  AgentDelivery(EventLoop& loop, Fd socket, const AgentImage& image, Handlers handlers);

  void close() { socket_.reset(); }

  bool is_sending() const { return is_sending_; }
  // The last line that the login printed.
  const std::string& login_output() const { return login_output_; }
  // Why the host is trying an agent of its own. Should that fail, this is what the user must hear.
  const std::optional<Problem>& obstacle() const { return obstacle_; }

 private:
  void read();
  void take_line(const std::string& line);
  void write();

  std::optional<AsyncFd> socket_;
  const AgentImage& image_;
  Handlers handlers_;
  std::string line_;
  std::string text_;         // the script, or the path
  std::string_view unsent_;  // of that, or of the image
  std::size_t bytes_read_ = 0;
  bool is_sending_ = false;
  std::string login_output_;
  std::optional<Problem> obstacle_;
};

}  // namespace platoon::launcher
