// `platoon ps`: lists the jobs, or shows the processes of a job or the runs of a sweep.

#include <unistd.h>

#include <thread>

#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/commands/remote_jobs.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/terminal/live_screen.hpp"
#include "launcher/watch/known_job.hpp"
#include "launcher/watch/presentation.hpp"

namespace platoon::launcher {
namespace {

using namespace std::chrono_literals;

constexpr std::chrono::milliseconds kFirstWindow = 300ms;
constexpr std::chrono::milliseconds kWatchInterval = 1s;

// Prints one table or JSON value, or with --watch one after another.
class Display {
 public:
  explicit Display(const config::Query& query) : query_(query) {
    if (query.watch && !query.json) screen_.emplace();
  }

  void show(const auto& subject) {
    watch::TableOptions options{takes_colour(STDOUT_FILENO), query_.all};
    if (is_screen(STDOUT_FILENO)) options.width = width_of(STDOUT_FILENO);
    if (query_.json) {
      print(watch::as_json(subject, query_.watch ? -1 : 2));
    } else if (screen_) {
      options.lines = screen_->lines();
      screen_->draw(watch::as_table(subject, options));
    } else {
      print(watch::as_table(subject, options));
    }
  }

  // Sleeps until the next frame is due. Returns false without --watch.
  bool await_next_frame() {
    if (!query_.watch) return false;
    std::this_thread::sleep_until(frame_began_ + kWatchInterval);
    frame_began_ = Clock::now();
    return true;
  }

 private:
  const config::Query& query_;
  std::optional<LiveScreen> screen_;
  Clock::time_point frame_began_ = Clock::now();
};

void add_runs(const watch::JobView& sweep, std::vector<watch::JobView>& views) {
  for (const auto& [number, line] : runs_recorded_in(sweep.folder))
    views.push_back(watch::view_of_run(sweep, line));
}

void show_all(Display& display, bool has_runs) {
  do {
    std::vector<watch::JobView> views;
    for (const watch::KnownJob& job : watch::list_jobs()) {
      views.push_back(watch::with_true_counts(job.view()));
      if (has_runs && job.view().sweep) add_runs(job.view(), views);
    }
    display.show(views);
  } while (display.await_next_frame());
}

void show_sweep(Display& display, watch::KnownJob& job) {
  watch::SweepView sweep(job.view());
  display.show(sweep);
  while (!job.view().is_over() && display.await_next_frame()) {
    job.catch_up();
    job.measure({});
    sweep.catch_up();
    display.show(sweep);
  }
}

void show_one(Display& display, watch::KnownJob job) {
  if (job.view().sweep) return show_sweep(display, job);
  // The first window is short, so that --watch starts as quickly as a plain `ps`.
  for (auto window = kFirstWindow;; window = kWatchInterval) {
    watch::Waits waits;
    const std::optional<watch::Readings> readings = job.measure(window, waits);
    watch::JobView view = job.view();
    watch::observe(view, readings, waits);
    display.show(view);
    if (view.is_over() || !display.await_next_frame()) return;
    job.catch_up();
  }
}

}  // namespace

int ps_command(const config::Query& query) {
  // The list asks no other host, so that one which is down cannot hold it up.
  if (query.job.empty()) {
    Display display(query);
    show_all(display, query.all);
    return kSuccess;
  }
  watch::KnownJob job = find_job(query);
  reach_other_hosts({&job, 1});
  if (job.unreachable()) say("warning: " + describe_unreachable(job));
  Display display(query);
  show_one(display, std::move(job));
  return kSuccess;
}

}  // namespace platoon::launcher
