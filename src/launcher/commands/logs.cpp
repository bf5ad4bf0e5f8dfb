// `platoon logs`, and `platoon attach`, which follows a job's logs or a sweep's runs.

#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <map>

#include <fmt/core.h>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "config/error.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/commands/follow_sweep.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/terminal/input_reader.hpp"
#include "launcher/watch/known_job.hpp"
#include "launcher/watch/log_reader.hpp"
#include "launcher/watch/presentation.hpp"

namespace platoon::launcher {
namespace {

constexpr int kLinesOnAttaching = 10;
// For what only files tell: the start of a run, and the output of the runs of a sweep.
constexpr std::chrono::milliseconds kRunsInterval{100};

void check_choice(const watch::JobView& job, const config::Query& query) {
  if (query.attempt > job.attempt) {
    throw config::Error(fmt::format("{} has no attempt {}; its latest is {}", watch::title_of(job),
                                    query.attempt.value_or(0), job.attempt));
  }
  // An earlier attempt may have had more workers.
  if (query.attempt.value_or(job.attempt) == job.attempt) check_ranks(job, query);
}

watch::LogReader::Selection selection_of(const watch::JobView& job, const config::Query& query,
                                         bool attaches) {
  if (query.ranks) {
    return
        [ranks = *query.ranks](auto rank) { return rank ? ranks.contains(*rank) : ranks.is_all(); };
  }
  // Whoever attaches wants to see something, even of a job that was started with --quiet.
  const bool is_narrowed = attaches && !job.shown_ranks.empty() && job.shown_ranks != "none";
  return [ranks = is_narrowed ? config::RankSet({job.shown_ranks}) : config::RankSet(),
          input = job.input_rank](auto rank) {
    return !rank || rank == input || ranks.contains(*rank);
  };
}

// The flag, or else the variable, or else the job's own setting.
bool wants_timestamps(const watch::JobView& job, const config::Query& query) {
  if (query.timestamps) return true;
  const std::string variable = config::find_option("timestamps")->variable_name();
  const std::string value = value_of(current_environment(), variable);
  if (!value.empty()) return config::parse_switch({value, variable});
  const auto own = job.options.find("timestamps");
  return own != job.options.end() && !own->second.empty() &&
         config::parse_switch({own->second.back(), kRecordFile});
}

bool has_logs(const watch::JobView& job) {
  std::error_code ignored;
  return std::filesystem::is_directory(job.folder, ignored);
}

// Returns when the job, or the chosen attempt, is over.
void follow(watch::KnownJob& job, watch::LogReader& reader, Printer& printer, bool gives_input) {
  Footer::erase_on(SIGINT);
  Footer::erase_on(SIGTSTP);
  InputReader input;
  if (gives_input) input.want();
  while (!reader.has_seen_end() && !job.view().is_over() && !printer.has_lost_output()) {
    printer.draw_footer();
    const auto typed = input.wait(job.socket(), static_cast<int>(reader.interval().count())).input;
    if (typed && !typed->empty()) {
      printer.note_input(*typed);
      job.give_input(*typed);
    }
    // The end of this input is not the end of the worker's, which someone may attach to again.
    const bool is_ctrl_d = typed && typed->empty() && is_screen(STDIN_FILENO);
    if (job.catch_up() || is_ctrl_d) input.want();
    reader.print_news();
  }
}

enum class Printed : std::uint8_t { all, with_gaps, not_written };

Printed print_logs(watch::KnownJob& job, const config::Query& query, bool attaches) {
  Printer printer(/*raises_sigpipe=*/false);
  watch::LogReader reader(job.view(), query, selection_of(job.view(), query, attaches), printer);
  reader.print_news();
  if (query.follow) follow(job, reader, printer, attaches && job.takes_input());
  reader.finish();
  printer.erase_footer();
  job.catch_up();
  if (query.attempt && query.attempt < job.view().attempt) {
    reader.print_report(fmt::format("attempt {} failed", *query.attempt));
  } else if (job.view().exit().is_known()) {
    reader.print_closing_messages();
  }
  if (printer.has_lost_output()) return Printed::not_written;
  return reader.has_failed() ? Printed::with_gaps : Printed::all;
}

bool has_job_process(const watch::JobView& job) {
  return job.state != "queued" && (!job.run || job.launcher_pid);
}

// All that a job prints after its start has been awaited is new, so `query` loses its tail.
void await_start(watch::KnownJob& job, config::Query& query) {
  if (has_job_process(job.view()) || job.view().is_over()) return;
  say(watch::describe_job(job.view()));
  query.tail.reset();
  while (!has_job_process(job.view()) && !job.view().is_over()) job.await_news(kRunsInterval);
}

// Prints the logs of a sweep's runs: those that have started by number, and others as they start.
class SweepLogs {
 public:
  SweepLogs(watch::KnownJob& job, config::Query query)
      : job_(job), query_(std::move(query)), sweep_(job.view()) {}

  Printed print() {
    Footer::erase_on(SIGINT);
    Footer::erase_on(SIGTSTP);
    for (const auto& [number, line] : sweep_.runs()) take_change(line);
    print_own_messages();
    query_.tail.reset();
    while (query_.follow && !job_.view().is_over() && !printer_.has_lost_output()) {
      printer_.draw_footer();
      job_.await_news(kRunsInterval);
      for (const int number : sweep_.catch_up()) take_change(sweep_.runs().at(number));
      for (auto& [number, run] : open_) run.reader.print_news();
      print_own_messages();
    }
    printer_.erase_footer();
    if (printer_.has_lost_output()) return Printed::not_written;
    return has_gaps_ ? Printed::with_gaps : Printed::all;
  }

 private:
  struct OpenRun {
    OpenRun(watch::JobView run, int number, const config::Query& query, Printer& printer)
        : view(std::move(run)),
          reader(view, query, selection_of(view, query, /*attaches=*/false), printer,
                 fmt::format("run {}", number)) {}

    watch::JobView view;
    watch::LogReader reader;
  };

  void take_change(const RunStatus& line) {
    const int number = line.number;
    if (printer_.has_lost_output() || (line.started_at.empty() && !open_.contains(number))) return;
    const watch::JobView view = watch::view_of_run(job_.view(), line);
    OpenRun& run = open_.try_emplace(number, view, number, query_, printer_).first->second;
    run.reader.print_news();
    if (query_.follow && !watch::has_ended(line)) return;
    run.reader.finish();
    if (watch::has_ended(line) && !query_.attempt) run.reader.print_closing_messages();
    has_gaps_ |= run.reader.has_failed();
    open_.erase(number);
  }

  void print_own_messages() {
    messages_.move_to(job_.view().folder + "/" + kLauncherLogFile);
    printer_.show(Say{messages_.read()});
  }

  watch::KnownJob& job_;
  config::Query query_;
  watch::SweepView sweep_;
  Printer printer_{/*raises_sigpipe=*/false};
  watch::GrowingFile messages_{""};
  std::map<int, OpenRun> open_;
  bool has_gaps_ = false;
};

int attach_to_sweep(watch::KnownJob& job, const config::Query& query) {
  const watch::JobView& view = job.view();
  if (query.ranks) {
    throw config::Error(fmt::format(
        "{} is a sweep; for the output of its runs, use `platoon logs -f`", watch::title_of(view)));
  }
  if (!view.is_over())
    say(fmt::format("following {}; Ctrl-C leaves it running", watch::title_of(view)));
  follow_sweep(job);
  return exit_code_of(view);
}

}  // namespace

int logs_command(config::Query query) {
  watch::KnownJob job = find_job(query);
  const watch::JobView& view = job.view();
  query.timestamps = wants_timestamps(view, query);
  if (query.follow && !view.sweep) await_start(job, query);
  if (!view.sweep) check_choice(view, query);
  if (view.run && !has_job_process(view)) {
    say(watch::describe_job(view));
    return kSuccess;
  }
  // A running job makes its folder again when it next prints.
  if (!has_logs(view) && (!query.follow || view.is_over())) {
    say(fmt::format("the logs of {} were moved or removed; if moved, give their folder as the job",
                    watch::title_of(view)));
    return kSystemFailed;
  }
  if (view.state == "queued") say(watch::describe_job(view));
  const Printed printed =
      view.sweep ? SweepLogs(job, query).print() : print_logs(job, query, /*attaches=*/false);
  if (view.state == "lost") say(watch::describe_job(view));
  return printed == Printed::all ? kSuccess : kSystemFailed;
}

int attach_command(config::Query query) {
  watch::KnownJob job = find_job(query);
  const watch::JobView& view = job.view();
  if (view.sweep) return attach_to_sweep(job, query);
  query.timestamps = wants_timestamps(view, query);
  query.follow = true;
  query.tail = kLinesOnAttaching;
  await_start(job, query);
  check_choice(view, query);
  if (!view.is_over()) {
    say(fmt::format("following {}; {}Ctrl-C leaves it running", watch::title_of(view),
                    job.takes_input()
                        ? fmt::format("input goes to rank {}, and ", view.input_rank.value_or(0))
                        : ""));
  }
  if (print_logs(job, query, /*attaches=*/true) == Printed::not_written) return kSystemFailed;
  const bool has_report =
      (view.state == "failed" || view.state == "stopped") && has_job_process(view);
  if (!has_report) say(watch::describe_job(view));
  return exit_code_of(view);
}

}  // namespace platoon::launcher
