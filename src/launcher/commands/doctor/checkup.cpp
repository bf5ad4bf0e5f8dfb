#include "launcher/commands/doctor/checkup.hpp"

#include <algorithm>
#include <deque>
#include <map>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "launcher/hosts/host_link.hpp"
#include "launcher/hosts/network/survey.hpp"
#include "launcher/job/start/command.hpp"
#include "launcher/job/start/steps.hpp"
#include "launcher/terminal/console.hpp"

namespace platoon::launcher::doctor {
namespace {

using std::chrono::milliseconds;

std::int64_t unix_ms() {
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return std::chrono::duration_cast<milliseconds>(now).count();
}

class Checkup {
 public:
  explicit Checkup(Connector& connector)
      : connector_(connector), plan_(connector.plan), timer_(connector.loop) {
    for (int index = 0; index < std::ssize(plan_.hosts); ++index) {
      Host& host = hosts_.emplace_back();
      host.setup = {plan_.hosts[index]};
      host.findings.name = plan_.hosts[index].name;
      host.link = std::make_unique<HostLink>(
          connector, plan_.hosts[index],
          HostLink::Handlers{
              [this, index](const link::ToLauncher& message) { hear(index, message); },
              [this, index](const std::string& why) { lose(index, why); }});
    }
    tick();
  }

  std::vector<Findings> findings() const {
    std::vector<Findings> all;
    for (const Host& host : hosts_) all.push_back(host.findings);
    return all;
  }

 private:
  enum class State { busy, examined, lost };
  struct Host {
    HostSetup setup;
    Findings findings;
    std::unique_ptr<HostLink> link;
    Progress::Step step;
    State state = State::busy;
    std::int64_t silent_ms = 0;
    std::int64_t clock_asked_ms = 0;
    link::Examine examine;
  };

  void tick() {
    const std::int64_t timeout = to_milliseconds(plan_.host_timeout.value);
    const std::int64_t interval = link::heartbeat_interval_ms(timeout);
    timer_.start(milliseconds(interval), [this, timeout, interval] {
      tick();
      for (int index = 0; index < std::ssize(hosts_); ++index) {
        Host& host = hosts_[index];
        host.link->send(link::Heartbeat{});
        if ((host.silent_ms += interval) <= timeout) continue;
        lose(index, fmt::format("no answer for {:g} s; check that the host is up and reachable",
                                plan_.host_timeout.value.count()));
      }
    });
  }

  void hear(int index, const link::ToLauncher& message) {
    Host& host = hosts_[index];
    host.silent_ms = 0;
    if (const auto* hello = std::get_if<link::Hello>(&message)) return greet(host, *hello);
    if (const auto* answer = std::get_if<link::Prepared>(&message)) return note(host, *answer);
    if (const auto* fault = std::get_if<link::Fault>(&message)) {
      return lose(index, fault->message, survey_ ? "network" : "login");
    }
    const auto* reply = std::get_if<link::ServiceReply>(&message);
    if (reply == nullptr) return;
    if (const auto* clock = std::get_if<link::ClockRead>(&reply->body)) {
      host.findings.clock_doubt_ms = (unix_ms() - host.clock_asked_ms) / 2;
      host.findings.clock_ahead_ms =
          clock->unix_ms - host.clock_asked_ms - host.findings.clock_doubt_ms;
    } else if (const auto* system = std::get_if<link::Examined>(&reply->body)) {
      host.findings.system = *system;
      settle(host, State::examined);
    } else if (const auto member = std::ranges::find(members_, index);
               survey_ && member != members_.end()) {
      survey_->receive(static_cast<int>(member - members_.begin()), *reply);
    }
  }

  void greet(Host& host, const link::Hello& hello) {
    host.findings.connection = host.link->connection();
    host.step = connector_.progress.begin("checking", host.findings.name);
    link::Prepare request;
    try {
      // An id of its own, or agents that check one machine at once would take each other's seat.
      request = prepare(host.setup, hello, plan_, connector_.environment, "doctor-" + random_id(8));
    } catch (const config::Error& error) {
      host.findings.problems.push_back(problem_from("gpus", error.what()));
      return settle(host, State::lost);
    }
    const config::Command& command = plan_.command;
    const bool is_python = split(command.program, '/').back().starts_with("python");
    host.findings.needs_python = command.program.empty() || is_python;
    const std::string python = is_python
                                   ? request.command.program
                                   : python_for(plan_, host.setup.config, connector_.environment);
    host.examine = {on_host(request.folder, host.setup), on_host(python, host.setup),
                    request.environment, request.host_timeout_ms};
    // With --sync the folder and its programs come with the job, if rsync is there.
    if (needs_copy(host.setup, plan_)) {
      request.folder = "/";
      request.command = {.program = "rsync"};
    } else if (command.program.empty() && command.experiment.empty()) {
      request.command = {.program = kRemoteCommand};
    }
    host.link->send(request);
  }

  void note(Host& host, link::Prepared prepared) {
    Findings& found = host.findings;
    for (const std::string& missing : std::exchange(prepared.missing, {})) {
      found.problems.push_back(problem_from("folder", missing));
    }
    for (const auto* list : {&prepared.gpus.nvidia, &prepared.gpus.amd, &prepared.gpus.intel}) {
      found.gpus.insert(found.gpus.end(), list->gpus.begin(), list->gpus.end());
      for (const std::string& bus : list->lost) {
        found.problems.push_back({"gpus", fmt::format("no driver has started the GPU at {}", bus),
                                  "look for the reason in `dmesg`"});
      }
    }
    try {
      for (const std::string& missing : take_answer(host.setup, prepared, plan_)) {
        found.problems.push_back(problem_from("gpus", missing));
      }
    } catch (const GpuFault& fault) {
      found.problems.push_back(problem_from("gpus", fault.what()));
    }
    for (const std::string& warning : host.setup.placement.warnings) {
      if (warning.starts_with("leaving out")) continue;  // as the user has asked
      Problem& problem = found.problems.emplace_back(problem_from("gpus", warning));
      if (problem.fix.empty())
        problem.fix = "take only idle GPUs with --free, or name others with -D";
    }
    host.clock_asked_ms = unix_ms();
    host.link->send(link::ServiceRequest{link::ReadClock{}});
    host.link->send(link::ServiceRequest{host.examine});
  }

  void lose(int index, const std::string& why, const char* check = "login") {
    Host& host = hosts_[index];
    if (host.state == State::lost) return;
    host.link->drop();
    host.findings.problems.push_back(problem_from(check, why));
    host.findings.system.reset();
    settle(host, State::lost);
  }

  // The loss of a host starts the survey afresh.
  void settle(Host& host, State state) {
    host.state = state;
    host.step.reset();
    if (std::ranges::count(hosts_, State::busy, &Host::state) == 0) survey_network();
  }

  void survey_network() {
    survey_.reset();
    members_.clear();
    std::vector<NetworkSurvey::Member> members;
    for (int index = 0; index < std::ssize(hosts_); ++index) {
      if (hosts_[index].state != State::examined) continue;
      members_.push_back(index);
      members.push_back({hosts_[index].findings.name, hosts_[index].setup.network});
    }
    if (members.empty()) return connector_.loop.stop();
    step_ = connector_.progress.begin("finding the network of", members.front().name);
    const auto send = [this](int member, link::ServiceRequest request) {
      hosts_[members_[member]].link->send(std::move(request));
    };
    survey_.emplace(connector_.loop, plan_, std::move(members),
                    NetworkSurvey::Options{++round_, true, send, [this] {
                                             if (survey_) note_network(*survey_);
                                             connector_.loop.stop();
                                           }});
  }

  void note_network(const NetworkSurvey& survey) {
    const NetworkSearch& search = survey.search();
    const auto findings_of = [&](int member) -> Findings& {
      return hosts_[members_[member]].findings;
    };
    std::map<std::pair<int, int>, bool> works;
    for (const NetworkSearch::Path& path : search.paths()) {
      if (path.to != NetworkSearch::kLauncher) works[{path.from, path.to}] |= path.fault == "";
    }
    for (const auto& [ends, is_open] : works) {
      Findings& from = findings_of(ends.first);
      (is_open ? from.reaches : from.cannot_reach).push_back(findings_of(ends.second).name);
    }
    const std::vector<NetworkChoice> choices = search.choices();
    for (int member = 0; member < std::ssize(members_); ++member) {
      Findings& found = findings_of(member);
      if (search.is_stranded(member)) {
        found.problems.push_back(problem_from("network", survey.explain_stranded(member)));
        continue;
      }
      found.interface = choices[member].interface.name;
      found.address = choices[member].interface.address;
      found.reaches_launcher =
          plan_.hosts[members_[member]].is_local || !choices[member].launcher_address.empty();
    }
  }

  Connector& connector_;
  const config::Plan& plan_;
  Timer timer_;
  std::deque<Host> hosts_;
  std::vector<int> members_;  // of the survey
  std::optional<NetworkSurvey> survey_;
  Progress::Step step_;
  int round_ = 0;
};

}  // namespace

std::optional<std::vector<Findings>> check_hosts(Connector& connector, Console& console) {
  Checkup checkup(connector);
  bool is_interrupted = false;
  console.listen({.on_signal = [&](int signal) {
    if (is_for_workers(signal)) return;
    is_interrupted = true;
    connector.loop.stop();
  }});
  connector.loop.run();
  console.listen({});
  if (is_interrupted) return std::nullopt;
  return checkup.findings();
}

}  // namespace platoon::launcher::doctor
