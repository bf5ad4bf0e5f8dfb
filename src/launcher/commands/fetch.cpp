// `platoon fetch`: copies what a job or a sweep has written on its hosts to the present folder.

#include <algorithm>
#include <filesystem>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/commands/host_command.hpp"
#include "launcher/commands/launching.hpp"
#include "launcher/commands/remote_jobs.hpp"
#include "launcher/queue/submission.hpp"
#include "launcher/terminal/console.hpp"
#include "launcher/transfer/result_exchange.hpp"
#include "launcher/watch/presentation.hpp"
#include "launcher/watch/utc_time.hpp"
#include "link/project_paths.hpp"

namespace platoon::launcher {
namespace {

// Hosts' files from before the latest attempt may be copies of each other's.
std::int64_t start_of_latest_attempt_ns(const JobStatus& job) {
  std::string time = job.started_at;
  for (const JobStatus::FailedAttempt& failed : job.failed_attempts) {
    if (failed.attempt < job.attempt) time = failed.ended_at;
  }
  const std::chrono::nanoseconds start = parse_utc(time).value_or(std::chrono::microseconds());
  return (start - std::chrono::seconds(job.attempt == 0 ? 1 : 0)).count();
}

// The latest attempt's hosts come first. A folder may start with ~.
void add_sources(const JobStatus& job, const std::optional<Submission>& submission,
                 std::vector<ResultSource>& sources) {
  std::vector<std::string> hosts = job.host_names();
  for (const JobStatus::FailedAttempt& failed : job.failed_attempts)
    hosts.insert(hosts.end(), failed.hosts.begin(), failed.hosts.end());
  const auto add = [&](const std::string& host, const std::string& folder, std::string label) {
    const auto is_same = [&](const auto& one) {
      return one.host == host && one.place.folder == folder;
    };
    if (std::ranges::any_of(sources, is_same)) return;
    sources.push_back({.host = host,
                       .label = std::move(label),
                       .place = {folder},
                       .since_ns = start_of_latest_attempt_ns(job)});
  };
  for (const std::string& host : hosts) {
    // A private copy is removed unless the job has written in it, and its ignored folders move to
    // the real project.
    if (!job.code.folder.empty()) {
      const bool is_known = submission && submission->code.snapshot;
      add(host,
          link::child_path(job.code.folder, is_known ? submission->code.snapshot->subfolder : ""),
          job.run ? fmt::format("{}-{}", host, run_folder(job.run->number)) : host);
    }
    add(host, job.workdir, host);
  }
}

std::vector<ResultSource> sources_of(const watch::JobView& job,
                                     const std::optional<Submission>& submission) {
  std::vector<ResultSource> sources;
  add_sources(job, submission, sources);
  for (const auto& [number, run] :
       job.sweep ? runs_recorded_in(job.folder) : std::map<int, RunStatus>()) {
    if (const auto record = recorded_in(job.folder + "/" + run_folder(number)))
      add_sources(*record, submission, sources);
  }
  if (sources.empty()) throw config::Error(watch::title_of(job) + " has not run on any host");
  return sources;
}

class Fetching {
 public:
  Fetching(HostCommand& command, std::vector<ResultSource> sources, std::vector<std::string> paths)
      : command_(command), sources_(std::move(sources)), paths_(std::move(paths)) {}
  Fetching(const Fetching&) = delete;
  ~Fetching() {
    if (task_) task_->abandon();
  }

 private:
  void settle(HostId host, const Environment& login) {
    for (ResultSource& source : sources_) {
      if (source.host != hosts_.name(host)) continue;
      source.session = number_of(host);
      source.place = {expand_home(source.place.folder, login), value_of(login, "HOME")};
    }
    if (settled_.insert(host).second && settled_.size() == hosts_.ids().size()) start();
  }

  void lose(HostId host, const Problem& problem) {
    losses_[hosts_.name(host)] = problem;
    if (!settled_.contains(host)) settle(host, {});
  }

  void start() {
    const auto show = [this](const std::string& text) {
      step_ = connector_.progress.begin("fetching from", text);
    };
    const ResultPlace home{std::filesystem::current_path(),
                           value_of(connector_.environment, "HOME")};
    task_.emplace(
        connector_.loop, hosts_, hosts_.ids(),
        [this, show, home, sources = sources_, paths = paths_](FileTask::Sessions& sessions,
                                                               const Mailbox::Post& post) {
          TransferProgress progress(post, show);
          post([this,
                report = ResultExchange(paths, home).run(sources, sessions, progress, progress)] {
            finish(report);
          });
        });
  }

  void finish(FetchReport report) {
    step_.reset();
    for (auto& [source, problem] : report.not_fetched) {
      const auto loss = losses_.find(sources_[source].host);
      if (loss != losses_.end()) problem.what = loss->second.text();
    }
    Console& console = command_.console();
    for (const std::string& warning : report.warnings()) console.say("warning: " + warning);
    const std::optional<Problem> problem = report.problem(sources_);
    if (problem) console.say(problem->text());
    const bool is_complete = !problem && report.unmatched.empty();
    if (report.files > 0 || is_complete)
      console.say(report.files > 0 ? report.summary() : "there is nothing new to fetch");
    command_.finish("", problem ? kSystemFailed : is_complete ? kSuccess : kBadInput);
  }

  HostCommand& command_;
  Connector& connector_ = command_.connector;
  std::vector<ResultSource> sources_;
  std::vector<std::string> paths_;
  HostSet hosts_{
      connector_,
      connector_.plan.hosts,
      {.on_connected = [this](HostId host,
                              const link::Hello& hello) { settle(host, hello.login_environment); },
       .on_lost = [this](HostId host, const Problem& problem) { lose(host, problem); }}};
  std::set<HostId> settled_;
  std::map<std::string, Problem> losses_;
  StartupProgress::Step step_;
  std::optional<FileTask> task_;
};

}  // namespace

int fetch_command(const config::Query& query) {
  const Environment environment = current_environment();
  const config::LaunchContext context{.environment = environment,
                                      .working_folder = working_folder(environment)};
  std::vector<std::string> paths;
  paths.reserve(query.paths.size());
  for (const std::string& path : query.paths)
    paths.push_back(config::parse_result_path({path, "command line"}, context));
  const watch::JobView job = find_job(query).view();
  const std::optional<Submission> submission = load_submission(job.run ? job.run->sweep : job.id);
  const std::vector<ResultSource> sources = sources_of(job, submission);
  std::set<std::string> names;
  for (const ResultSource& source : sources) names.insert(source.host);
  const config::Plan plan =
      plan_to_reach(names, submission ? stored_plan(*submission) : std::nullopt);
  return run_with_hosts(plan, /*wants_json=*/false, [&](HostCommand& command) {
    Fetching fetching(command, sources, paths);
    return command.run();
  });
}

}  // namespace platoon::launcher
