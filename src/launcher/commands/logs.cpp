// `platoon logs`, and `platoon attach`, which follows the logs too.

#include <unistd.h>

#include <csignal>
#include <filesystem>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/terminal/input_reader.hpp"
#include "launcher/watch/known_job.hpp"
#include "launcher/watch/log_reader.hpp"
#include "launcher/watch/presentation.hpp"

namespace platoon::launcher {
namespace {

constexpr int kLinesOnAttaching = 10;

void check_choice(const watch::JobView& job, const config::Query& query) {
  if (query.attempt > job.attempt) {
    throw config::Error(fmt::format("{} has no attempt {}; its latest is {}", watch::title_of(job),
                                    query.attempt.value_or(0), job.attempt));
  }
  // An earlier attempt may have had more workers.
  const int size = query.attempt.value_or(job.attempt) == job.attempt ? job.world_size() : 0;
  if (size > 0 && query.ranks && query.ranks->misses(size)) {
    throw config::Error(fmt::format("{} has no rank {}; its last is {}", watch::title_of(job),
                                    query.ranks->describe(), size - 1));
  }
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
  } else if (job.view().state == "failed" || job.view().state == "stopped") {
    reader.print_report("");
  }
  if (printer.has_lost_output()) return Printed::not_written;
  return reader.has_failed() ? Printed::with_gaps : Printed::all;
}

int exit_code_of(const JobStatus::Exit& exit) {
  for (int signal = 1; signal < NSIG; ++signal) {
    if (signal_name(signal) == exit.signal) return 128 + signal;
  }
  return exit.code.value_or(kOtherFailure);
}

}  // namespace

int logs_command(const config::Query& query) {
  watch::KnownJob job = find_job(query);
  check_choice(job.view(), query);
  // A running job makes its folder again when it next prints.
  if (!has_logs(job.view()) && (!query.follow || job.view().is_over())) {
    say(fmt::format("the logs of {} were moved or removed; if moved, give their folder as the job",
                    watch::title_of(job.view())));
    return kSystemFailed;
  }
  const Printed printed = print_logs(job, query, /*attaches=*/false);
  if (job.view().state == "lost") say(watch::describe_job(job.view()));
  return printed == Printed::all ? kSuccess : kSystemFailed;
}

int attach_command(config::Query query) {
  watch::KnownJob job = find_job(query);
  const watch::JobView& view = job.view();
  check_choice(view, query);
  query.follow = true;
  query.tail = kLinesOnAttaching;
  if (!view.is_over()) {
    say(fmt::format("following {}; {}Ctrl-C leaves it running", watch::title_of(view),
                    job.takes_input()
                        ? fmt::format("input goes to rank {}, and ", view.input_rank.value_or(0))
                        : ""));
  }
  if (print_logs(job, query, /*attaches=*/true) == Printed::not_written) return kSystemFailed;
  if (view.state != "failed" && view.state != "stopped") say(watch::describe_job(view));
  return exit_code_of(view.exit());
}

}  // namespace platoon::launcher
