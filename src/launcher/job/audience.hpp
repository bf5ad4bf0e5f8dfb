#pragma once

#include <functional>
#include <optional>
#include <string>

#include "config/plan.hpp"
#include "launcher/job/input_relay.hpp"
#include "launcher/job/measurement.hpp"
#include "launcher/terminal/console.hpp"
#include "launcher/watch/job_index.hpp"
#include "launcher/watch/reception.hpp"

namespace platoon::launcher {

// Serves the user while a job runs: lets the front end go, passes input on, and answers visitors.
// A `host` is an id.
class Audience {
 public:
  struct Handlers {
    std::function<watch::Snapshot()> snapshot;
    std::function<void(int signal)> interrupt;
    std::function<void(int host, const link::ToAgent&)> send;
  };

  // `plan` and `roster` must outlive it.
  Audience(EventLoop& loop, Console& console, const config::Plan& plan, const Roster& roster,
           watch::IndexEntry job, Handlers handlers);

  // Enters the job among the user's recent ones. Its record must have been saved.
  void announce();
  void process_started(int host, int rank);
  // All processes of an attempt run, and none has failed.
  void job_is_up();
  // That is no longer so.
  void job_is_ending() { detach_timer_.cancel(); }
  void attempt_ended();
  void host_cleared(int host) { measurement_.excuse(host); }
  // The record must have its outcome.
  void close(bool has_succeeded);

  void receive(int host, const link::Measured& measured) { measurement_.receive(host, measured); }
  void input_taken() { input_.taken(); }
  void take_front_end_input(std::string bytes);

 private:
  using Reply = watch::Reception::Reply;

  void serve(const watch::AskStop& stop, const Reply&);
  void serve(const link::Measure& measure, const Reply& reply);
  void serve(const link::Input& input, const Reply& reply);

  void detach();

  Console& console_;
  const config::Plan& plan_;
  watch::IndexEntry job_;
  Handlers handlers_;
  InputRelay input_;
  Measurement measurement_;
  watch::Reception reception_;
  std::optional<watch::Listing> listing_;
  Timer detach_timer_;
  bool has_detached_ = false;
};

}  // namespace platoon::launcher
