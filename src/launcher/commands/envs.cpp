// `platoon envs`: lists or removes the environments that --ship-env has brought to the hosts.

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/json.hpp"
#include "config/messages.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/host_command.hpp"
#include "launcher/job/start/worker_environment.hpp"
#include "launcher/transfer/environment_shipping.hpp"
#include "launcher/watch/cells.hpp"

namespace platoon::launcher {
namespace {

class EnvironmentSurvey {
 public:
  EnvironmentSurvey(HostCommand& command, bool clears) : command_(command), clears_(clears) {}

 private:
  struct Answer {
    std::string store;
    Result<link::EnvironmentsListed> result;
  };

  void ask(HostId host, const link::Hello& hello) {
    const auto work = [this, host, clears = clears_,
                       environment = inherited_environment(
                           hello.login_environment, connector_.environment, hosts_[host].host())](
                          FileTask::Sessions& sessions, const Mailbox::Post& post) {
      Answer answer;
      try {
        answer.store = environment_store(environment);
        answer.result.reply = sessions.front().ask(link::ListEnvironments{answer.store, clears});
      } catch (const std::exception& error) {
        answer.result.problem = problem_of(error, Problem::Code::sync_failed);
      }
      post([this, host, answer] { take(host, answer); });
    };
    tasks_.try_emplace(host, connector_.loop, hosts_, std::vector{host}, work);
  }

  void take(HostId host, const Answer& answer) {
    if (!answers_.emplace(host, answer).second || answers_.size() < hosts_.ids().size()) return;
    const bool has_failed = std::ranges::any_of(
        answers_, [](const auto& one) { return one.second.result.problem.has_value(); });
    command_.finish(command_.wants_json ? as_json() : as_table(),
                    has_failed ? kSystemFailed : kSuccess);
  }

  const char* state_of(const link::StoredEnvironment& one) const {
    return one.is_in_use ? "in use" : clears_ ? "removed" : "unused";
  }

  std::string as_table() const {
    std::vector<std::vector<std::string>> rows{
        {"HOST", "NAME", "FROM", "SIZE", "LAST LAUNCH", "STATE"}};
    std::string problems;
    for (const auto& [host, answer] : answers_) {
      if (const std::optional<Problem>& problem = answer.result.problem)
        problems +=
            fmt::format("{}: {}\n", hosts_.name(host), join(split(problem->text(), '\n'), "\n  "));
      for (const link::StoredEnvironment& one : answer.result.reply.environments) {
        rows.push_back({hosts_.name(host), config::printable(one.name),
                        one.origin.empty() ? "(unfinished)" : config::printable(one.origin),
                        describe_size(one.bytes),
                        watch::span(std::chrono::seconds(one.idle_seconds)) + " ago",
                        state_of(one)});
      }
    }
    if (rows.size() > 1) return config::align(rows) + problems;
    return problems.empty() ? "No host has an environment from --ship-env.\n" : problems;
  }

  std::string as_json() const {
    config::Json json{{"format_version", 1}, {"hosts", config::Json::array()}};
    for (const auto& [host, answer] : answers_) {
      const std::optional<Problem>& problem = answer.result.problem;
      config::Json environments = config::Json::array();
      for (const link::StoredEnvironment& one : answer.result.reply.environments) {
        environments.push_back({{"name", one.name},
                                {"from", config::text_or_null(one.origin)},
                                {"folder", answer.store + "/" + one.name},
                                {"bytes", one.bytes},
                                {"idle_seconds", one.idle_seconds},
                                {"state", state_of(one)}});
      }
      json["hosts"].push_back({{"name", hosts_.name(host)},
                               {"problem", config::text_or_null(problem ? problem->text() : "")},
                               {"environments", environments}});
    }
    return config::to_text(json);
  }

  HostCommand& command_;
  bool clears_;
  Connector& connector_ = command_.connector;
  HostSet hosts_{
      connector_,
      connector_.plan.hosts,
      {.on_connected = [this](HostId host, const link::Hello& hello) { ask(host, hello); },
       .on_lost =
           [this](HostId host, const Problem& problem) {
             take(host, {"", {problem}});
           }}};
  std::map<HostId, FileTask> tasks_;
  std::map<HostId, Answer> answers_;
};

}  // namespace

int envs_command(std::vector<std::string> arguments) {
  const bool clears = std::erase(arguments, "--clear") > 0;
  const auto survey = [clears](HostCommand& command) {
    EnvironmentSurvey running(command, clears);
    return command.run();
  };
  return run_host_command("envs", std::move(arguments), survey, refuse_experiment);
}

}  // namespace platoon::launcher
