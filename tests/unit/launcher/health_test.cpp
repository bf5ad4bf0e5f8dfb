// Whom the job machine leaves out for checks and for streaks of failures, and whom
// `platoon doctor --deep` blames.

#include <algorithm>
#include <csignal>
#include <set>

#include <doctest/doctest.h>

#include "launcher/commands/doctor/deep_verdicts.hpp"
#include "launcher/job/machine/job_machine.hpp"

namespace platoon::launcher {
namespace health_test {

using namespace std::chrono_literals;
using Numbers = std::vector<int>;

// Answers each action at once. Each host has one process, whose id has the same number.
class CheckedJob {
 public:
  explicit CheckedJob(HostPool::Sizes sizes)
      : hosts_(sizes.hosts),
        machine_({sizes, 20s, 1s, {}, 100},
                 {[this](HostId) { return now_; }, [](ProcessId) { return std::nullopt; }}) {}

  // These return the hosts of the next attempt; none if there is none.
  Numbers start() {
    for (int host = 0; host < hosts_; ++host) deliver(event::HostReady{HostId{host}, 1, true});
    return await_attempt();
  }
  Numbers fail(const Numbers& hosts, Clock::duration after = 20s) {
    now_ += after;
    const std::vector<HostId> members = machine_.members();
    for (const int host : hosts)
      deliver(event::ProcessEnded{HostId{host}, ProcessId{host}, {.code = 1}});
    for (const HostId host : members) deliver(event::HostCleared{host});
    return await_attempt();
  }

  std::set<int> suspect;
  std::map<int, int> failing_checks;  // how many more, by host
  Clock::duration waited{};

 private:
  Numbers await_attempt() {
    for (waited = {}; !machine_.is_running(); waited += 1s) {
      if (machine_.is_stopping()) return {};
      now_ += 1s;
      deliver(event::Tick{});
    }
    Numbers members;
    for (const HostId host : machine_.members()) members.push_back(number_of(host));
    return members;
  }

  std::optional<Problem> finding_on(int host) {
    if (failing_checks[host]-- > 0) return Problem{Problem::Code::unfit_host};
    if (!suspect.contains(host)) return std::nullopt;
    return Problem{Problem::Code::unfit_host, "", "", Problem::Severity::warning};
  }

  void deliver(const Event& event) {
    for (const auto [kind, host] : machine_.handle(event, now_)) {
      if (kind == Action::Kind::arrange) deliver(event::Arranged{});
      if (kind == Action::Kind::examine_gpus) deliver(event::GpusExamined{});
      if (kind == Action::Kind::check)
        deliver(event::HostChecked{host, finding_on(number_of(host))});
    }
  }

  int hosts_;
  Clock::time_point now_;
  JobMachine machine_;
};

TEST_CASE("an unfit host is replaced at once, and is the spare when it is fit again") {
  CheckedJob job({.hosts = 3, .spares = 1});
  CHECK(job.start() == Numbers{0, 1});
  job.failing_checks[0] = 1;
  CHECK(job.fail({0}) == Numbers{2, 1});
  CHECK(job.waited == 0s);
  CHECK(job.fail({2}) == Numbers{2, 1});
  job.failing_checks[1] = 1;
  CHECK(job.fail({1}) == Numbers{2, 0});
}

TEST_CASE("an unfit host that the job needs is checked again until the host timeout") {
  CheckedJob job({.hosts = 2});
  job.start();
  job.failing_checks[1] = 12;
  CHECK(job.fail({1}) == Numbers{0, 1});
  CHECK(job.waited == 12s);
  job.failing_checks[1] = 1000;
  CHECK(job.fail({1}).empty());
  CHECK(job.waited == 20s);
}

TEST_CASE("a job shrinks for suspect hosts only if the others are enough") {
  CheckedJob job({.hosts = 3, .min_hosts = 2});
  job.suspect = {0};
  CHECK(job.start() == Numbers{1, 2});
  job.suspect = {0, 1};
  CHECK(job.fail({1}) == Numbers{1, 2, 0});
  job.suspect = {2};
  CHECK(job.fail({2}) == Numbers{1, 0});
  job.suspect = {};
  CHECK(job.fail({0}) == Numbers{1, 0, 2});
}

TEST_CASE("a host that keeps failing first is left out, unless the job fails as soon without it") {
  CheckedJob job({.hosts = 3, .min_hosts = 1});
  job.start();
  job.fail({0});
  CHECK(job.fail({0}) == Numbers{0, 1, 2});
  CHECK(job.fail({0}) == Numbers{1, 2});
  SUBCASE("a bug") {
    for (int attempt = 0; attempt < 10; ++attempt) CHECK(job.fail({1}) == Numbers{1, 2, 0});
    job.fail({1}, 10min);
    job.fail({1});
    CHECK(job.fail({1}) == Numbers{2, 0});
  }
  SUBCASE("the host") {
    CHECK(job.fail({1}, 10min) == Numbers{1, 2});
    CHECK(job.fail({2}, 1h) == Numbers{1, 2, 0});
  }
}

TEST_CASE("no host is left out while others fail by themselves too, or take turns to be first") {
  CheckedJob job({.hosts = 3, .spares = 1});
  job.start();
  for (int attempt = 0; attempt < 6; ++attempt) CHECK(job.fail({0, 1}) == Numbers{0, 1});
  for (int attempt = 0; attempt < 8; ++attempt) CHECK(job.fail({attempt / 2 % 2}) == Numbers{0, 1});
}

// Plays both rounds, and returns the problems by host.
std::map<int, std::string> deep_verdicts(int count, const std::set<int>& bad, bool is_slow) {
  const IdVector<HostId, std::string> names(count, "another");
  std::vector<doctor::PairResult> results;
  const auto play = [&](const std::vector<doctor::HostPair>& pairs) {
    for (const doctor::HostPair& pair : pairs) {
      const bool is_bad =
          bad.contains(number_of(pair.first)) || bad.contains(number_of(pair.second));
      results.push_back({pair, is_bad && is_slow ? 1.0 : 10.0, is_bad && !is_slow});
    }
  };
  play(doctor::first_round(names.ids()));
  play(doctor::second_round(names.ids(), results));
  std::map<int, std::string> verdicts;
  for (const auto& [host, problem] : doctor::judge_pairs(names, results))
    verdicts[number_of(host)] += problem.what;
  return verdicts;
}

TEST_CASE("two rounds of pairs name the one bad host among three or more, wherever it is") {
  for (int count = 3; count < 10; ++count) {
    CHECK(deep_verdicts(count, {}, true).empty());
    for (int bad = 0; bad < count; ++bad) {
      CAPTURE(count);
      CAPTURE(bad);
      using Expected = std::map<int, std::string>;
      CHECK(deep_verdicts(count, {bad}, false) ==
            Expected{{bad, "its collectives gave wrong results"}});
      CHECK(deep_verdicts(count, {bad}, true) ==
            Expected{{bad, "its collectives are slow: 1 GB/s, where other pairs reach 10"}});
    }
  }
}

TEST_CASE("two bad hosts of six are both named, and one of two cannot be") {
  const auto of_six = deep_verdicts(6, {1, 2}, true);
  CHECK((of_six.size() == 2 && of_six.contains(1) && of_six.contains(2)));
  const auto of_two = deep_verdicts(2, {1}, false);
  CHECK(of_two.at(0).starts_with("it or another is at fault"));
  CHECK(of_two.at(1) == of_two.at(0));
}

TEST_CASE("a device is slow only beside others of its model") {
  const doctor::Verdicts verdicts = doctor::judge_devices({{HostId{0}, "cuda0", "H100", true, 1.0},
                                                           {HostId{1}, "cuda0", "H100", true, 1.5},
                                                           {HostId{2}, "cuda3", "H100", true, 2.5},
                                                           {HostId{3}, "cuda0", "T4", true, 9.0}});
  REQUIRE(verdicts.size() == 1);
  CHECK(verdicts.begin()->first == HostId{2});
  CHECK(verdicts.begin()->second.what.starts_with("cuda3 is slow: it takes 2.5 times"));
}

}  // namespace health_test
}  // namespace platoon::launcher
