// `platoon wait`: returns when jobs have ended, and says how each did as it ends.

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/commands/follow_sweep.hpp"
#include "launcher/exit_code.hpp"
#include "launcher/watch/log_reader.hpp"
#include "launcher/watch/presentation.hpp"

namespace platoon::launcher {
namespace {

// For a job that has no socket here, and can be followed only by its files.
constexpr int kFilesIntervalMs = 200;

// Every name is looked up before the wait begins, so that a mistake shows at once.
std::vector<watch::KnownJob> find_each(const std::vector<std::string>& names) {
  std::vector<watch::KnownJob> known = watch::list_jobs();
  std::vector<std::size_t> places;
  places.reserve(names.size());
  for (const std::string& name : names) places.push_back(locate_job(known, name));
  std::vector<watch::KnownJob> jobs;
  std::set<std::size_t> taken;
  std::set<std::string> ids;
  for (const std::size_t place : places) {
    if (taken.insert(place).second && ids.insert(known[place].view().id).second)
      jobs.push_back(std::move(known[place]));
  }
  return jobs;
}

void report_end(const watch::JobView& job) {
  const std::string messages =
      job.sweep ? report_on_sweep(job).text
                : watch::closing_messages(job) + platoon_message(watch::describe_job(job)).text;
  write_all(STDERR_FILENO, printable_lines(messages));
}

void await_any(const std::vector<watch::KnownJob*>& jobs) {
  std::vector<pollfd> sockets;
  sockets.reserve(jobs.size());
  for (const watch::KnownJob* job : jobs) sockets.push_back({job->socket(), POLLIN, 0});
  const bool all_have_one = std::ranges::count(sockets, -1, &pollfd::fd) == 0;
  ::poll(sockets.data(), sockets.size(), all_have_one ? -1 : kFilesIntervalMs);
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    if (sockets[i].fd < 0 || sockets[i].revents != 0) jobs[i]->catch_up();
  }
}

}  // namespace

int wait_command(const config::Query& query) {
  std::vector<watch::KnownJob> jobs = find_each(query.jobs);
  std::vector<watch::KnownJob*> awaited;
  awaited.reserve(jobs.size());
  for (watch::KnownJob& job : jobs) awaited.push_back(&job);
  while (true) {
    std::erase_if(awaited, [](const watch::KnownJob* job) {
      if (job->view().is_over()) report_end(job->view());
      return job->view().is_over();
    });
    if (awaited.empty()) break;
    await_any(awaited);
  }
  std::vector<watch::JobView> views;
  views.reserve(jobs.size());
  for (const watch::KnownJob& job : jobs) views.push_back(watch::with_true_counts(job.view()));
  if (query.json) print(watch::as_json(views, 2));
  const auto has_succeeded = [](const watch::JobView& job) { return job.state == "succeeded"; };
  return std::ranges::all_of(views, has_succeeded) ? kSuccess : kWorkerFailed;
}

}  // namespace platoon::launcher
