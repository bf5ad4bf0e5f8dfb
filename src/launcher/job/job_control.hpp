#pragma once

// How the user controls a running job: detaching it from its terminal, passing input to a worker,
// and answering `platoon ps`, `stacks`, `attach` and `stop`.

#include <deque>
#include <functional>
#include <optional>
#include <string>

#include "config/plan.hpp"
#include "launcher/job/measurement.hpp"
#include "launcher/job/monitor/stack_answers.hpp"
#include "launcher/terminal/console.hpp"
#include "launcher/watch/job_index.hpp"
#include "launcher/watch/status_server.hpp"

namespace platoon::launcher {

// Takes input to the rank of --stdin, one piece at a time, so that a worker which does not read
// holds up its source and costs no memory. Pieces that wait outlast a restart.
class InputRelay {
 public:
  // `ask_for_more` runs once the piece has gone.
  void offer(std::string bytes, Callback ask_for_more);

  // Call `open` when the rank's worker has started, and `close` when its attempt has ended.
  void open(std::function<void(const link::Input&)> send);
  void close() { open(nullptr); }
  void taken();

 private:
  struct Piece {
    link::Input input;
    Callback ask_for_more;
  };

  void send_next();

  std::deque<Piece> waiting_;
  std::function<void(const link::Input&)> send_;
  bool is_under_way_ = false;
};

class JobControl {
 public:
  struct Handlers {
    std::function<watch::Snapshot()> snapshot;
    std::function<void(const Signalled&)> interrupt;
  };

  JobControl(EventLoop& loop, Console& console, HostSet& hosts, const config::Plan& plan,
             Measurement& measurement, StackAnswers& stacks, watch::IndexEntry job, Fd socket,
             Handlers handlers);

  // Adds the job to the user's index of recent jobs. Its record must have been saved.
  void announce();
  void process_started(const Roster::Process& process);
  // All processes of an attempt run, and none has failed.
  void job_is_up();
  // The attempt is being stopped, so the job must not detach now.
  void job_is_ending() { detach_timer_.cancel(); }
  void attempt_ended();
  // Lists the job anew if its log folder has been moved.
  void note_folder(const std::string& folder);
  // Stops serving clients. The job's record must already have its outcome.
  void close(bool has_succeeded);

  void input_taken() { input_.taken(); }
  void take_front_end_input(std::string bytes);

 private:
  using Reply = watch::StatusServer::Reply;

  void serve(const watch::AskStop& stop, const Reply&);
  static void serve(const watch::AskStopRun&, const Reply&) {}
  static void serve(const Signalled&, const Reply&) {}
  void serve(const link::Measure& measure, const Reply& reply);
  void serve(const watch::AskWaits& question, const Reply& reply) {
    stacks_.serve(question, reply);
  }
  void serve(const watch::AskStacks& question, const Reply& reply) {
    stacks_.serve(question, reply);
  }
  void serve(const link::Input& input, const Reply& reply);

  void detach();

  Console& console_;
  HostSet& hosts_;
  const config::Plan& plan_;
  watch::IndexEntry job_;
  Handlers handlers_;
  InputRelay input_;
  Measurement& measurement_;
  std::list<PendingRequest> measurements_;
  StackAnswers& stacks_;
  watch::StatusServer server_;
  std::optional<watch::IndexRegistration> registration_;
  Timer detach_timer_;
  bool has_detached_ = false;
};

}  // namespace platoon::launcher
