#pragma once

#include <functional>
#include <string>

#include "base/event_loop.hpp"
#include "launcher/terminal/protocol.hpp"
#include "link/channel.hpp"

namespace platoon::launcher {

// The job process's view of the user's terminal, through the front end. It never blocks.
class Console {
 public:
  struct Listeners {
    std::function<void(int signal)> on_signal;  // the front end's death can count as SIGHUP
    Callback on_caught_up;
    std::function<void(std::string bytes)> on_input;
  };

  Console(EventLoop& loop, Fd front_end);

  void listen(Listeners listeners) { listeners_ = std::move(listeners); }

  // Platoon's own words: one or more lines, without "platoon: " and the last newline.
  void say(const std::string& text);
  // Words of which nothing is amiss.
  void inform(const std::string& text);
  void show(const ToFrontEnd& message);

  // Drops what `inform` is given, and status lines.
  void be_quiet() { is_quiet_ = true; }
  // From now on `keeper` too gets all that is said, as it is printed.
  void keep_words(std::function<void(const std::string&)> keeper) { keeper_ = std::move(keeper); }
  // Lets the front end go, without that stopping the job. Questions then go unanswered, and this
  // process takes the signals that the front end would pass on.
  void detach(const std::string& job_id);

  // One at a time.
  void ask(const Question& question, std::function<void(const Answer&)> on_answer);
  void forget_question() { on_answer_ = nullptr; }

  // The reader is slow: hold output back until `on_caught_up`.
  bool congested() const;

  // Runs the loop until all is delivered; after a signal, for a second at most.
  void flush();

 private:
  void signal(int signal);
  void caught_up();
  void receive(const Signalled& signalled) { signal(signalled.signal); }
  void receive(const Answer& answer);
  void receive(const link::Input& input);
  void lose_front_end();

  EventLoop& loop_;
  link::Channel channel_;
  Listeners listeners_;
  std::function<void(const Answer&)> on_answer_;
  Timer flush_timer_;
  std::function<void(const std::string&)> keeper_;
  bool is_quiet_ = false;
  bool is_detached_ = false;
  bool signalled_ = false;
  bool flushing_ = false;
};

}  // namespace platoon::launcher
