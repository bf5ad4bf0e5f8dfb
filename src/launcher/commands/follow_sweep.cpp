#include "launcher/commands/follow_sweep.hpp"

#include <unistd.h>

#include <csignal>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/commands/launching.hpp"
#include "launcher/terminal/front_end.hpp"
#include "launcher/terminal/job_process.hpp"
#include "launcher/terminal/printer.hpp"
#include "launcher/watch/log_reader.hpp"
#include "launcher/watch/presentation.hpp"

namespace platoon::launcher {
namespace {

// For the runs. The sweep's own end comes through its socket, at once.
constexpr std::chrono::milliseconds kProgressInterval{200};
constexpr std::chrono::seconds kStatusInterval{1};

// The lines that a footer may take; 0 if there is no screen.
std::size_t footer_lines() {
  return is_screen(STDERR_FILENO) ? std::max(2, height_of(STDERR_FILENO) / 2) : 0;
}

Say final_messages(const watch::SweepView& sweep) {
  return {watch::closing_messages(sweep.job()) + platoon_message(watch::summarise(sweep)).text};
}

// A table of the runs on a screen, and elsewhere a line for each run that ends.
class SweepProgress {
 public:
  explicit SweepProgress(watch::KnownJob& job) : job_(job), sweep_(job.view()) {}

  const watch::SweepView& sweep() const { return sweep_; }

  // The lines for the runs that have ended since the last call.
  Say catch_up() {
    if (Clock::now() >= status_due_) {
      job_.ask_for_status();
      status_due_ = Clock::now() + kStatusInterval;
    }
    job_.catch_up();
    return describe_ends(sweep_.catch_up());
  }

  Say earlier_ends() const {
    std::vector<int> numbers;
    numbers.reserve(sweep_.runs().size());
    for (const auto& [number, run] : sweep_.runs()) numbers.push_back(number);
    return describe_ends(numbers);
  }

  StatusLine table(std::size_t lines) const {
    if (job_.view().is_over()) return {};
    return {std::string(trim(watch::as_progress(sweep_, lines)))};
  }

 private:
  // The summary counts the runs that never started.
  Say describe_ends(const std::vector<int>& numbers) const {
    Say lines;
    for (const int number : numbers) {
      const RunStatus& run = sweep_.runs().at(number);
      if (watch::has_ended(run) && !run.started_at.empty())
        lines.text += platoon_message(watch::describe_end(run, sweep_)).text;
    }
    return lines;
  }

  watch::KnownJob& job_;
  watch::SweepView sweep_;
  Clock::time_point status_due_;
};

// Runs behind the front end, so that signals and a stalled reader act as on `platoon run`.
class OwnSweep {
 public:
  OwnSweep(EventLoop& loop, Console& console, watch::KnownJob& job, std::size_t table_lines,
           bool is_quiet)
      : loop_(loop),
        console_(console),
        job_(job),
        progress_(job),
        table_lines_(table_lines),
        is_quiet_(is_quiet) {}
  OwnSweep(const OwnSweep&) = delete;
  ~OwnSweep() { console_.listen({}); }

  ExitCode run() {
    console_.listen({.on_signal = [this](const Signalled& signalled) { pass_on(signalled); }});
    show_ends(progress_.earlier_ends());
    timer_.start({}, [this] { update(); });
    loop_.run();
    const watch::JobView& view = job_.view();
    if (!view.is_over()) return kOtherFailure;
    console_.show(is_quiet_ && view.state == "succeeded" ? Say{watch::closing_messages(view)}
                                                         : final_messages(progress_.sweep()));
    const int code = exit_code_of(view);
    if (code > kStoppedBySignal) console_.note_stop(code - kStoppedBySignal);
    return code > kStoppedBySignal ? kWorkerFailed : static_cast<ExitCode>(code);
  }

 private:
  void show_ends(const Say& lines) {
    if (table_lines_ != 0 || is_quiet_) return;
    // One at a time, since a frame has a limit.
    for (const std::string& line : nonblank_lines(lines.text)) console_.show(Say{line + "\n"});
  }

  void update() {
    socket_.reset();
    show_ends(progress_.catch_up());
    const bool is_over = job_.view().is_over();
    if (table_lines_ != 0 && !is_quiet_ && (is_over || !console_.congested()))
      console_.show(progress_.table(table_lines_));
    if (is_over) return loop_.stop();
    timer_.start(kProgressInterval, [this] { update(); });
    if (job_.socket() >= 0)
      socket_.emplace(loop_, duplicate(job_.socket())).when_readable([this] { update(); });
  }

  // Each run decides whether a second signal skips its grace.
  void pass_on(const Signalled& signalled) {
    if (is_for_workers(signalled.signal)) return job_.pass_signal(signalled);
    if (!job_.view().slurm_job.empty()) {
      // An array is meant to outlast the login that has submitted it.
      if (signalled.signal == SIGHUP) return loop_.stop();
      job_.ask_to_stop(/*skips_grace=*/is_stopping_ && signalled.sender == Sender::keyboard);
    } else if (job_.is_here()) {
      job_.pass_signal(signalled);
    } else {
      return loop_.stop();
    }
    if (std::exchange(is_stopping_, true)) return;
    console_.say(fmt::format("got {}; stopping the sweep{}", signal_name(signalled.signal),
                             signalled.signal == SIGINT ? " (Ctrl-C again kills it at once)" : ""));
  }

  EventLoop& loop_;
  Console& console_;
  watch::KnownJob& job_;
  SweepProgress progress_;
  std::size_t table_lines_;
  bool is_quiet_;
  bool is_stopping_ = false;
  std::optional<AsyncFd> socket_;
  Timer timer_{loop_};
};

}  // namespace

int follow_own_sweep(const watch::IndexEntry& sweep, bool is_quiet) {
  const std::size_t table_lines = footer_lines();
  return run_behind_front_end([&](Fd front_end) {
    return run_job_process(std::move(front_end), [&](EventLoop& loop, Children&, Console& console) {
      watch::KnownJob job(sweep);
      job.await_greeting();
      return OwnSweep(loop, console, job, table_lines, is_quiet).run();
    });
  });
}

void follow_sweep(watch::KnownJob& sweep) {
  for (const int signal : {SIGINT, SIGTERM, SIGTSTP}) Footer::erase_on(signal);
  Printer printer(/*raises_sigpipe=*/false);
  SweepProgress progress(sweep);
  while (true) {
    const Say ends = progress.catch_up();
    const std::size_t table_lines = footer_lines();
    table_lines == 0 ? printer.show(ends) : printer.show(progress.table(table_lines));
    printer.draw_footer();
    if (sweep.view().is_over()) return printer.show(final_messages(progress.sweep()));
    sweep.await_news(kProgressInterval);
  }
}

Say report_on_sweep(const watch::JobView& sweep) { return final_messages(watch::SweepView(sweep)); }

}  // namespace platoon::launcher
