#pragma once

// Puts the questions of every ssh process to the user, one at a time. An answer that holds for
// several logins, such as a key's passphrase or a jump host's password, is asked for once.

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "launcher/hosts/transports/helper_socket.hpp"
#include "launcher/terminal/tty.hpp"

namespace platoon::launcher {

class Console;

class Prompts {
 public:
  // `on_closed` runs whenever no question is left.
  Prompts(EventLoop& loop, Console& console, Callback on_closed);
  Prompts(const Prompts&) = delete;
  ~Prompts();

  // Sets `environment` up so that an ssh under it asks here. False if nobody can be asked.
  bool direct_here(Environment& environment);
  // Whether a question would reach the user.
  bool can_ask() const;
  bool is_open() const { return !waiting_.empty(); }
  // Forgets the answers, and asks no more: a question would hold up the workers' output.
  void stop();
  // Asks again in spite of `stop`, for as long as the result is kept. It must not outlive this.
  [[nodiscard]] std::shared_ptr<void> allow();

 private:
  struct Remembered {
    std::string answer;
    std::set<int> given_to;
  };

  bool is_silenced() const { return is_stopped_ && allowances_ == 0; }
  void take(HelperCall call);
  void serve();
  void watch_asker();
  void reply(const TypedAnswer& answer);

  EventLoop& loop_;
  Console& console_;
  Callback on_closed_;
  std::optional<HelperSocket> socket_;
  std::deque<HelperCall> waiting_;  // the first is on the terminal
  std::map<std::string, Remembered> remembered_;
  Timer watch_timer_{loop_};
  bool is_stopped_ = false;
  int allowances_ = 0;
};

}  // namespace platoon::launcher
