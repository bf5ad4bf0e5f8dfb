// `platoon doctor`: reaches and checks the hosts as a job would, and prints what it finds. Only
// --deep starts workers.

#include <algorithm>
#include <filesystem>
#include <map>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/commands/commands.hpp"
#include "launcher/commands/doctor/deep_check.hpp"
#include "launcher/commands/doctor/findings.hpp"
#include "launcher/commands/host_command.hpp"
#include "launcher/hosts/network/survey.hpp"
#include "launcher/hosts/sync/folder_sync.hpp"
#include "launcher/job/health/gpu_findings.hpp"
#include "launcher/job/health/health_checks.hpp"
#include "launcher/job/start/container_start.hpp"
#include "launcher/job/start/file_warnings.hpp"
#include "launcher/job/start/host_setup.hpp"
#include "launcher/job/start/shell_limits.hpp"
#include "launcher/job/start/worker_environment.hpp"
#include "launcher/transfer/environment_shipping.hpp"

namespace platoon::launcher {
namespace doctor {
namespace {

std::int64_t unix_ms() { return unix_ns() / 1'000'000; }

// `path` relative to `folder`; empty if it lies outside.
std::string path_within(const std::filesystem::path& folder, const std::string& path) {
  const std::filesystem::path within =
      (folder / path).lexically_normal().lexically_relative(folder.lexically_normal());
  return within.empty() || *within.begin() == ".." ? "" : within;
}

// Checks each host on its own, and then the network between those that are left.
class HostChecks {
 public:
  HostChecks(HostCommand& command, bool is_deep) : command_(command), is_deep_(is_deep) {
    for (const HostId id : hosts_.ids()) {
      checks_.push_back({.setup = {id, hosts_[id].host()}, .findings = {hosts_.name(id)}});
    }
  }

 private:
  enum class State { busy, examined, lost };
  struct Check {
    HostSetup setup;
    Findings findings;
    State state = State::busy;
    bool can_run_workers = false;
    link::Examine examine;
    StartupProgress::Step step;
    PendingRequest request;
  };

  // A host that has a problem with any of these requests is checked no further.
  template <class Request>
  void ask(Check& check, const Request& request,
           const std::function<void(const typename Request::Reply&)>& on_reply) {
    check.request = hosts_.ask(
        check.setup.id, request, kNoDeadline, [this, &check, on_reply](const auto& result) {
          result.problem ? give_up(check.setup.id, *result.problem) : on_reply(result.reply);
        });
  }

  void prepare(Check& check, const link::Hello& hello) {
    HostSetup& setup = check.setup;
    check.findings.connection = hosts_[setup.id].connection();
    check.step = connector_.progress.begin("checking", check.findings.name);
    link::Prepare request;
    try {
      // Agents that check one machine at once must not contend for one job's lock.
      request = prepare_request(setup, hello, plan_, connector_.environment,
                                "doctor-" + random_id(8), shell_limits());
    } catch (const ProblemError& error) {
      return give_up(setup.id, error.problem);
    }
    const config::Command& command = plan_.command;
    const bool is_python = split(command.program, '/').back().starts_with("python");
    check.findings.needs_python = command.program.empty() || is_python;
    request.command.python = is_python ? request.command.program
                                       : python_for(plan_, setup.config, connector_.environment);
    if (command.program.empty() && command.experiment.empty())
      request.command.program = kRemoteCommand;
    shipping_.begin(setup.id, request, [this, &check](Shipment shipment) {
      if (shipment.problem) check.findings.add(*shipment.problem);
      // Only a job would copy the environment that the program is in.
      if (shipment.problem || shipment.is_lacking) {
        check.findings.needs_python = false;
        shipment.job.command = {.program = kRemoteCommand};
      }
      open_container(check, std::move(shipment.job));
    });
  }

  void open_container(Check& check, link::Prepare request) {
    if (plan_.container.value.empty()) return check_folder(check, request);
    const auto on_reply = [this, &check,
                           request](const Result<link::ContainerOpened>& result) mutable {
      if (result.problem) return give_up(check.setup.id, *result.problem);
      enter_container(result.reply, check.setup, request);
      check_folder(check, request);
    };
    check.request =
        hosts_.ask(check.setup.id, container_request(plan_, request), kNoDeadline, on_reply);
  }

  void check_folder(Check& check, const link::Prepare& request) {
    const HostSetup& setup = check.setup;
    check.examine = {expand_home(request.folder, setup.environment),
                     expand_home(request.command.python, setup.environment), request.environment,
                     request.host_timeout_ms};
    const auto target = sync_target(setup, plan_);
    if (!target) return check_job(check, request);
    sync_.begin(setup.id, *target, [this, &check, request](const SyncResult& result) {
      if (result.problem) check.findings.add(*result.problem);
      check_job_before_copy(check, request);
    });
  }

  // The folder has not been copied, so the host is asked only for what the copy would not bring.
  void check_job_before_copy(Check& check, link::Prepare request) {
    const std::string folder = check.examine.folder;
    const std::string script = path_within(folder, link::python_script_of(request.command));
    std::string program = expand_home(request.command.program, request.environment);
    std::string own_program;
    if (program.find('/') != std::string::npos) {
      program = (std::filesystem::path(folder) / program).lexically_normal();
      own_program = path_within(folder, program);
    }
    if (program.empty() || !own_program.empty()) program = kRemoteCommand;
    request.folder = "/";
    request.command = {.program = program};
    request.digest_code = false;

    link::DescribeFiles lacking{folder};
    for (const std::string& path : {own_program, script}) {
      if (!path.empty() && path != "." && !sync_.brings(path)) lacking.paths.push_back(path);
    }
    if (lacking.paths.empty() || !check.findings.problems.empty()) return check_job(check, request);
    ask(check, lacking, [this, &check, request, lacking](const link::FilesDescribed& there) {
      for (std::size_t at = 0; at < std::min(there.files.size(), lacking.paths.size()); ++at) {
        if (there.files[at].kind != link::FileState::Kind::none) continue;
        check.findings.add({Problem::Code::no_program,
                            fmt::format("there is no {} in {}, and --sync would not bring it",
                                        lacking.paths[at], lacking.folder),
                            "check its name, and that git does not ignore it"});
      }
      check_job(check, request);
    });
  }

  void check_job(Check& check, const link::Prepare& request) {
    ask(check, request, [this, &check](const link::Prepared& prepared) {
      note_prepared(check, prepared);
      // The command may need the folder, which only a job would copy.
      const bool has_folder = prepared.problems.empty() && !sync_target(check.setup, plan_);
      has_folder && !plan_.health_check.value.empty() ? run_health_check(check) : read_clock(check);
    });
  }

  void run_health_check(Check& check) {
    ask(check, health_check_request(check.setup, plan_),
        [this, &check](const link::HealthCheckEnded& ended) {
          check.findings.has_run_health_check = true;
          if (const auto fault = health_check_fault(ended))
            check.findings.problems.push_back({"health", *fault});
          read_clock(check);
        });
  }

  void note_prepared(Check& check, const link::Prepared& prepared) const {
    Findings& found = check.findings;
    const std::vector<Problem> problems = check_host(check.setup, prepared, plan_);
    check.can_run_workers = problems.empty();
    for (const Problem& problem : problems) found.add(problem);
    for (const Problem& fault : listed_faults(check.setup.placement, prepared.gpus, prepared.gpus))
      found.problems.push_back({"health", fault});
    for (const auto* list : {&prepared.gpus.nvidia, &prepared.gpus.amd, &prepared.gpus.intel}) {
      found.gpus.insert(found.gpus.end(), list->gpus.begin(), list->gpus.end());
      for (const std::string& bus : list->lost) {
        found.add({Problem::Code::gpu_fault,
                   fmt::format("no driver has started the GPU at {}", bus),
                   "look for the reason in `dmesg`"});
      }
    }
    for (const Problem& warning : check.setup.placement.warnings) {
      if (warning.severity != Problem::Severity::note) found.add(warning);
    }
  }

  void read_clock(Check& check) {
    ask(check, link::ReadClock{},
        [this, &check, asked_ms = unix_ms()](const link::ClockRead& clock) {
          check.findings.clock_doubt_ms = (unix_ms() - asked_ms) / 2;
          check.findings.clock_ahead_ms = clock.unix_ms - asked_ms - check.findings.clock_doubt_ms;
          ask(check, check.examine, [this, &check](const link::Examined& system) {
            check.findings.system = system;
            settle(check, State::examined);
          });
        });
  }

  void give_up(HostId host, const Problem& problem) {
    Check& check = checks_[host];
    shipping_.cancel(host);
    sync_.cancel(host);
    hosts_.drop(host);
    check.findings.add(problem);
    check.findings.system.reset();
    settle(check, State::lost);
  }

  // Surveys the network once no host is busy. A host that is lost later restarts the survey.
  void settle(Check& check, State state) {
    check.state = state;
    check.step.reset();
    check.request.reset();
    if (std::ranges::count(checks_, State::busy, &Check::state) == 0) survey_network();
  }

  void survey_network() {
    survey_.reset();
    members_.clear();
    for (const Check& check : checks_) {
      if (check.state == State::examined) members_.push_back({check.setup.id, check.setup.network});
    }
    if (members_.empty()) return report();
    const auto on_done = [this] {
      note_network();
      report();
    };
    const auto on_failure = [this](HostId host, const Problem& problem) { give_up(host, problem); };
    survey_.emplace(connector_, hosts_, members_,
                    NetworkSurvey::Options{true, on_done, on_failure});
  }

  void note_network() {
    const NetworkSearch& search = survey_->search();
    const auto check_of = [&](int member) -> Check& { return checks_[members_[member].host]; };
    std::map<std::pair<int, int>, bool> works;
    for (const NetworkSearch::Path& path : search.paths()) {
      if (path.to != NetworkSearch::kLauncher) works[{path.from, path.to}] |= path.fault == "";
    }
    for (const auto& [ends, is_open] : works) {
      Findings& from = check_of(ends.first).findings;
      (is_open ? from.reaches : from.cannot_reach).push_back(check_of(ends.second).findings.name);
    }
    const std::vector<NetworkChoice> choices = search.choices();
    for (int member = 0; member < std::ssize(members_); ++member) {
      Findings& found = check_of(member).findings;
      if (search.is_unreachable(member)) {
        found.add(survey_->explain_unreachable(member));
        continue;
      }
      found.interface = choices[member].interface.name;
      found.address = choices[member].interface.address;
      found.reaches_launcher =
          members_[member].network.is_local || !choices[member].launcher_address.empty();
    }
  }

  void report() {
    survey_.reset();
    std::vector<HostSetup> setups;
    for (const Check& check : checks_) setups.push_back(check.setup);
    for (const CodeDifference& difference : code_differences(setups, plan_)) {
      for (const HostId host : difference.hosts) checks_[host].findings.add(difference.problem);
    }
    for (const Check& check : checks_) all_.push_back(check.findings);
    diagnose(all_);
    is_deep_ ? check_deeply() : print_findings();
  }

  // Its jobs have links of their own.
  void check_deeply() {
    std::map<HostId, HostSetup> usable;
    for (const Check& check : checks_) {
      hosts_.drop(check.setup.id);
      if (check.state == State::examined && check.can_run_workers &&
          !check.findings.address.empty())
        usable[check.setup.id] = check.setup;
    }
    deep_.emplace(connector_, std::move(usable), all_, [this] { print_findings(); });
  }

  void print_findings() {
    command_.finish(command_.wants_json ? as_json(all_) : as_table(all_),
                    have_no_problems(all_) ? kSuccess : kSystemFailed);
  }

  HostCommand& command_;
  bool is_deep_;
  Connector& connector_ = command_.connector;
  const config::Plan& plan_ = connector_.plan;
  HostSet hosts_{
      connector_,
      plan_.hosts,
      {.on_connected = [this](HostId host,
                              const link::Hello& hello) { prepare(checks_[host], hello); },
       .on_lost = [this](HostId host, const Problem& problem) { give_up(host, problem); }}};
  IdVector<HostId, Check> checks_;
  EnvironmentShipping shipping_{connector_, command_.console(), hosts_,
                                EnvironmentShipping::Mode::check};
  FolderSync sync_{connector_, hosts_, FolderSync::Mode::check};
  std::vector<NetworkSurvey::Member> members_;
  std::optional<NetworkSurvey> survey_;
  std::vector<Findings> all_;
  std::optional<DeepCheck> deep_;
};

}  // namespace
}  // namespace doctor

int doctor_command(const std::vector<std::string>& arguments) {
  std::vector<std::string> rest = arguments;
  const auto dashes = std::ranges::find(rest, "--");
  const auto deep = std::remove(rest.begin(), dashes, "--deep");
  const bool is_deep = deep != dashes;
  rest.erase(deep, dashes);
  return run_host_command("doctor", rest, [is_deep](HostCommand& command) {
    doctor::HostChecks checks(command, is_deep);
    return command.run();
  });
}

}  // namespace platoon::launcher
