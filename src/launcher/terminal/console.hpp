#pragma once

// The job process's access to the user's terminal. It sends text and questions to the front end,
// and gets signals, answers and input from it. It never blocks.

#include <functional>
#include <string>

#include "base/event_loop.hpp"
#include "launcher/terminal/protocol.hpp"
#include "link/channel.hpp"

namespace platoon::launcher {

class Console {
 public:
  struct Listeners {
    std::function<void(const Signalled&)> on_signal;  // SIGHUP if the front end dies undetached
    Callback on_caught_up;
    std::function<void(std::string bytes)> on_input;
  };

  Console(EventLoop& loop, Fd front_end);

  void listen(Listeners listeners) { listeners_ = std::move(listeners); }

  // Prints a message of Platoon's own: one or more lines, without "platoon: " and the last newline.
  void say(const std::string& text);
  // As `say`, for a message that reports no trouble. `be_quiet` drops it.
  void inform(const std::string& text);
  void show(const ToFrontEnd& message);

  // Drops what `inform` is given, and status lines.
  void be_quiet() { is_quiet_ = true; }
  // From now on `on_say` too gets each message of `say`, as it is printed.
  void copy_messages_to(std::function<void(const std::string&)> on_say) {
    on_say_ = std::move(on_say);
  }
  // Lets the front end exit without stopping the job. Questions then go unanswered, and this
  // process catches the signals that the front end would pass on.
  void detach(const std::string& job_id);

  // Acts as if the front end had passed a signal on.
  void receive(const Signalled& signalled);

  // Whether somebody is there to answer questions.
  bool can_ask = has_terminal();
  // Only one question may be open at a time.
  void ask(const Question& question, std::function<void(const TypedAnswer&)> on_answer);
  // Its callback follows as usual, most likely with no answer.
  void withdraw_question() const;
  // Does that in its place, for a process that passes its questions on to other commands.
  Callback on_withdrawal;
  void forget_question() { on_answer_ = nullptr; }

  // Whether the front end has fallen behind. If so, hold output back until `on_caught_up`.
  bool congested() const;
  // Whether it is so far behind that no more output should be kept for it.
  bool is_full() const;

  // This process may be unable to exit, since closing a file waits for its disk. The front end is
  // then told the exit code, and does not wait.
  bool may_be_stuck = false;

  // The job has been stopped, maybe in a way that the front end has not seen.
  void note_stop(int signal) { stop_signal_ = signal; }
  int stop_signal() const { return stop_signal_; }

  // Runs the loop until all is delivered; after a signal or stop, for a second at most.
  void flush();

 private:
  void caught_up();
  void receive(const TypedAnswer& answer);
  void receive(const link::Input& input);
  void lose_front_end();

  EventLoop& loop_;
  link::Channel channel_;
  Listeners listeners_;
  std::function<void(const TypedAnswer&)> on_answer_;
  Timer answer_timer_;
  Timer flush_timer_;
  std::function<void(const std::string&)> on_say_;
  int questions_ = 0;
  bool is_quiet_ = false;
  bool is_detached_ = false;
  bool signalled_ = false;
  int stop_signal_ = 0;
  bool flushing_ = false;
};

}  // namespace platoon::launcher
