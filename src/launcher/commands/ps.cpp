// `platoon ps`: lists the jobs, or shows the processes of one.

#include <unistd.h>

#include <thread>

#include "base/text.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/exit_code.hpp"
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
  explicit Display(const config::Query& query)
      : query_(query), redraws_(query.watch && !query.json && is_screen(STDOUT_FILENO)) {}

  void show(const auto& subject) {
    const bool is_first = !std::exchange(has_shown_, true);
    if (query_.json) {
      print(watch::as_json(subject, query_.watch ? -1 : 2));
    } else if (!redraws_) {
      print((is_first ? "" : "\n") + watch::as_table(subject, {takes_colour(STDOUT_FILENO)}));
    } else {
      const auto height = static_cast<std::size_t>(height_of(STDOUT_FILENO));
      // Scroll the screen's old content away rather than erase it. The last frame stays after
      // Ctrl-C.
      if (is_first) print(std::string(height - 1, '\n'));
      const std::string table = watch::as_table(subject, {takes_colour(STDOUT_FILENO), height - 1});
      print("\033[H\033[K" +
            unwrapped(join(split(table, '\n'), "\n\033[K"), width_of(STDOUT_FILENO)) + "\033[J");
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
  bool redraws_;
  bool has_shown_ = false;
  Clock::time_point frame_began_ = Clock::now();
};

void show_all(Display& display) {
  do {
    std::vector<watch::JobView> views;
    for (const watch::KnownJob& job : watch::list_jobs()) views.push_back(job.view());
    display.show(views);
  } while (display.await_next_frame());
}

void show_one(Display& display, watch::KnownJob job) {
  // The first window is short, so that --watch starts as quickly as a plain `ps`.
  for (auto window = kFirstWindow;; window = kWatchInterval) {
    const std::optional<watch::Readings> readings = job.measure(window);
    watch::JobView view = job.view();
    watch::observe(view, readings);
    display.show(view);
    if (view.is_over() || !display.await_next_frame()) return;
    job.catch_up();
  }
}

}  // namespace

int ps_command(const config::Query& query) {
  Display display(query);
  query.job.empty() ? show_all(display) : show_one(display, find_job(query));
  return kSuccess;
}

}  // namespace platoon::launcher
