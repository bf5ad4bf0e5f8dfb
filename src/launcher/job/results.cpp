#include "launcher/job/results.hpp"

#include <filesystem>

#include "config/messages.hpp"
#include "launcher/terminal/console.hpp"

namespace platoon::launcher {
namespace {

// File systems keep coarse times.
constexpr std::int64_t kFileTimeSlackNs = 1'000'000'000;

}  // namespace

JobResults::JobResults(Connector& connector, Console& console, HostSet& hosts,
                       const IdVector<HostId, HostSetup>& setups)
    : connector_(connector), console_(console), hosts_(hosts), setups_(setups) {
  if (connector.plan.fetch.value.empty()) return;
  exchange_ = std::make_shared<ResultExchange>(
      connector.plan.fetch.value,
      ResultPlace{std::filesystem::current_path(), value_of(connector.environment, "HOME")});
}

void JobResults::note_start(const std::vector<HostId>& members) {
  if (have_run_.empty()) started_ns_ = link::unix_ns();
  have_run_.insert(members.begin(), members.end());
  if (exchange_) awaited_ = {members.begin(), members.end()};
}

void JobResults::fetch(const std::vector<HostId>& hosts,
                       std::function<void(const std::optional<Problem>&)> on_done) {
  exchange(hosts, /*are_targets=*/false,
           [on_done = std::move(on_done)](const FetchReport&, const auto& problem) {
             on_done(problem);
           });
}

void JobResults::deliver(const std::vector<HostId>& members,
                         std::function<void(const std::map<HostId, Problem>&)> on_done) {
  const auto take = [members, on_done = std::move(on_done)](const FetchReport& report,
                                                            const auto&) {
    std::map<HostId, Problem> problems;
    for (const auto& [source, problem] : report.not_delivered) {
      problems[members[source]] = {Problem::Code::sync_failed,
                                   "the job's results cannot be copied there: " + problem.what};
    }
    on_done(problems);
  };
  exchange(members, /*are_targets=*/true, take);
}

std::string JobResults::advice(const std::string& job_id) const {
  std::string command = "platoon fetch " + job_id;
  for (const std::string& path : connector_.plan.fetch.value)
    command += " " + config::shell_word(path);
  return "get them with `" + config::printable(command) + "`";
}

void JobResults::cancel() {
  if (task_) task_->abandon();
  task_.reset();
  awaited_.clear();
  step_.reset();
  for (const auto& [host, close] : std::exchange(held_links_, {})) close();
}

void JobResults::close_when_fetched(HostId host, Callback close) {
  if (!awaited_.contains(host)) return close();
  held_links_[host] = std::move(close);
}

void JobResults::exchange(const std::vector<HostId>& hosts, bool are_targets,
                          const OnReport& on_report) {
  std::vector<ResultSource> sources;
  for (const HostId host : hosts) {
    const HostSetup& setup = setups_[host];
    const config::Host& named = setup.config;
    sources.push_back(
        {.host = named.name,
         .label = named.name + (named.port == 0 ? "" : "-" + std::to_string(named.port)),
         .session = sources.size(),
         .place = {setup.folder, value_of(setup.environment, "HOME")},
         .since_ns = started_ns_ - kFileTimeSlackNs,
         .started_ns = started_ns_,
         .has_run = have_run_.contains(host),
         .is_target = are_targets});
  }
  const auto shown_as = [this](const char* doing) {
    return
        [this, doing](const std::string& text) { step_ = connector_.progress.begin(doing, text); };
  };
  const auto finish = [this, sources, on_report](const FetchReport& report) {
    cancel();
    if (report.files > 0) console_.inform(report.summary());
    for (const std::string& warning : report.warnings()) {
      if (warnings_given_.insert(warning).second) console_.say("warning: " + warning);
    }
    on_report(report, report.problem(sources));
  };
  task_.emplace(connector_.loop, hosts_, hosts,
                [=, all = exchange_](FileTask::Sessions& sessions, const Mailbox::Post& post) {
                  TransferProgress fetching(post, shown_as("fetching from"));
                  TransferProgress delivering(post, shown_as("copying the results to"));
                  post([finish, report = all->run(sources, sessions, fetching, delivering)] {
                    finish(report);
                  });
                });
}

}  // namespace platoon::launcher
