#include "launcher/job/machine/job_machine.hpp"

#include <algorithm>
#include <csignal>
#include <map>

#include <doctest/doctest.h>

namespace platoon::launcher {
namespace {

using namespace std::chrono_literals;
using Do = Action::Kind;
using Actions = std::vector<Action>;
using Hosts = std::vector<HostId>;

constexpr ExitStatus kError{.code = 1};
constexpr ExitStatus kTerminated{.signal = SIGTERM};

constexpr HostId h0{0}, h1{1}, h2{2}, h3{3};
constexpr ProcessId p0{0}, p1{1}, p2{2};

// Each host has one process, whose id has the same number.
struct Scenario {
  explicit Scenario(HostPool::Sizes sizes = {2}, int max_restarts = 0, Clock::duration stall = {})
      : machine({sizes, 20s, 1s, stall, max_restarts},
                {[this](HostId host) { return last_heard[host]; },
                 [this](ProcessId id) { return symptoms[number_of(id)]; },
                 [this] { return symptoms[0] && symptoms[0]->timed_out; }}),
        hosts(sizes.hosts + (sizes.has_controller ? 1 : 0)) {}

  Actions at(Clock::duration time, const Event& event) {
    return machine.handle(event, Clock::time_point(time));
  }
  void start() {
    for (int host = 0; host < hosts; ++host) at(0s, event::HostReady{HostId{host}, 1});
    REQUIRE(at(0s, event::Arranged{}) == Actions{{Do::start_workers}});
  }
  Actions tick(Clock::duration time, const Hosts& heard) {
    for (const HostId host : heard) last_heard[host] = Clock::time_point(time);
    return at(time, event::Tick{});
  }
  Actions clear(Clock::duration time, const Hosts& cleared) {
    Actions last;
    for (const HostId host : cleared) last = at(time, event::HostCleared{host});
    return last;
  }
  const Failure& cause() const { return machine.outcome().failures.at(0); }

  std::map<HostId, Clock::time_point> last_heard;
  std::map<int, std::optional<Symptom>> symptoms;
  JobMachine machine;
  int hosts;
};

TEST_CASE_FIXTURE(Scenario, "what every host lacks is bad input, and what one lacks is its fault") {
  ExitCode expected = kBadInput;
  at(0s, event::Failed{{{Problem::Code::no_folder}, h0}});
  SUBCASE("every host") { at(0s, event::Failed{{{Problem::Code::no_folder}, h1}}); }
  SUBCASE("one host") {
    at(0s, event::HostReady{h1, 1});
    expected = kSystemFailed;
  }
  at(0s, event::LinkEnded{h0});
  CHECK(at(0s, event::LinkEnded{h1}) == Actions{{Do::finish}});
  CHECK(machine.outcome().exit_code == expected);
}

TEST_CASE_FIXTURE(Scenario, "a second request cuts the grace short only if it says so") {
  start();
  CHECK(at(0s, event::Interrupted{SIGTERM}) ==
        Actions{{Do::announce_stop}, {Do::stop_workers, h0}, {Do::stop_workers, h1}});
  CHECK(at(0s, event::Interrupted{SIGTERM}).empty());
  CHECK(at(0s, event::Interrupted{SIGINT, true}) ==
        Actions{{Do::kill_workers, h0}, {Do::kill_workers, h1}});
  CHECK(at(3s, event::Tick{}) == Actions{{Do::drop_link, h0}, {Do::drop_link, h1}, {Do::finish}});
  CHECK(machine.outcome().signal == SIGTERM);
}

TEST_CASE_FIXTURE(Scenario, "a worker that dies of the stop's own signal first has not failed") {
  start();
  at(1s, event::ProcessEnded{h1, p1, kTerminated});
  CHECK(machine.outcome().failures.size() == 1);
  at(1s, event::Interrupted{SIGTERM});
  CHECK(machine.outcome().failures.empty());
}

TEST_CASE_FIXTURE(Scenario, "a launcher that slept is the cause when its hosts give it up") {
  start();
  at(60s, event::Paused{60s});
  CHECK(at(60s, event::Tick{}).empty());
  at(60s, event::LinkEnded{h0});
  CHECK(cause().is(Problem::Code::launcher_paused));
}

TEST_CASE_FIXTURE(Scenario, "a host that is lost once all work is done fails nothing") {
  start();
  for (const int host : {0, 1}) at(1s, event::ProcessEnded{HostId{host}, ProcessId{host}, {}});
  CHECK(at(1s, event::LinkEnded{h0}) == Actions{{Do::warn_of_absence, h0}});
  clear(1s, {h1});
  CHECK(at(1s, event::LinkEnded{h1}) == Actions{{Do::finish}});
  CHECK(machine.outcome().exit_code == kSuccess);
}

TEST_CASE_FIXTURE(Scenario,
                  "an error that the stopped rank had printed counts only if it could matter") {
  const Clock::time_point start_time;
  int expected = 0;
  SUBCASE("the first to end lost its peer") {
    symptoms = {{0, Symptom{start_time + 40s, true, true}}, {1, Symptom{start_time + 10s}}};
    expected = 1;
  }
  SUBCASE("it was uncaught, and came just before") {
    symptoms = {{1, Symptom{start_time + 39s, false, true}}};
    expected = 1;
  }
  SUBCASE("it was only logged") { symptoms = {{1, Symptom{start_time + 39s}}}; }
  SUBCASE("it is old") { symptoms = {{1, Symptom{start_time + 10s, false, true}}}; }
  SUBCASE("it came of the stop") { symptoms = {{1, Symptom{start_time + 41s, false, true}}}; }
  start();
  at(40s, event::ProcessEnded{h0, p0, kError});
  at(41s, event::ProcessEnded{h1, p1, kTerminated, SIGTERM});
  clear(41s, {h0, h1});
  CHECK(cause().process == ProcessId{expected});
}

TEST_CASE("what a stopped rank only logged yields to any failure that explains the lost peer") {
  const Clock::time_point start_time;
  Scenario scenario({3});
  scenario.symptoms = {{0, Symptom{start_time + 40s, true, true}}, {1, Symptom{start_time + 30s}}};
  scenario.start();
  scenario.at(40s, event::ProcessEnded{h0, p0, kError});
  scenario.at(40s, event::ProcessEnded{h1, p1, kTerminated, SIGTERM});
  SUBCASE("a traceback") {
    scenario.symptoms[2] = {start_time + 39s, false, true};
    scenario.at(40s, event::ProcessEnded{h2, p2, kTerminated, SIGTERM});
  }
  SUBCASE("a bare exit code, however late") {
    scenario.at(50s, event::ProcessEnded{h2, p2, kError});
  }
  SUBCASE("a lost host") { scenario.at(40s, event::LinkEnded{h2}); }
  scenario.clear(50s, {h0, h1, h2});
  CHECK(scenario.cause().host == h2);
}

TEST_CASE_FIXTURE(Scenario,
                  "a worker that is killed just before its agent has died with its host") {
  event::ProcessEnded death{h1, p1, {.signal = SIGKILL}};
  event::LinkEnded loss{h1, {Problem::Code::link_lost}};
  Clock::duration lost_at = 1100ms;
  bool blames_host = false;
  bool has_cleared = false;
  SUBCASE("both at once") { blames_host = true; }
  SUBCASE("the agent has cleared its host in between") { blames_host = has_cleared = true; }
  SUBCASE("unless memory ran out") { death.out_of_memory = true; }
  SUBCASE("or it crashed") { death.status = {.signal = SIGSEGV}; }
  SUBCASE("or the host is another") { loss.host = h0; }
  SUBCASE("or the host only fell silent") { loss.problem.code = Problem::Code::no_answer; }
  SUBCASE("or its agent failed") { loss.problem.code = Problem::Code::agent_failed; }
  SUBCASE("or the host gave up a paused launcher") {
    loss.problem.code = Problem::Code::launcher_paused;
    has_cleared = true;
  }
  SUBCASE("or the host was lost later") { lost_at = 3s; }
  start();
  at(1s, death);
  if (has_cleared) clear(1s, {h1});
  tick(lost_at, {h0, h1});
  at(lost_at, loss);
  clear(3s, {h0, h1});
  CHECK(machine.outcome().failures.size() == (has_cleared && !blames_host ? 1 : 2));
  CHECK(cause().host == h1);
  CHECK(cause().process.has_value() != blames_host);
}

TEST_CASE_FIXTURE(Scenario, "a death by SIGPIPE is a consequence") {
  start();
  at(1s, event::ProcessEnded{h0, p0, {.signal = SIGPIPE}});
  at(1100ms, event::ProcessEnded{h1, p1, kError});
  clear(2s, {h0, h1});
  CHECK(cause().process == ProcessId{1});
}

TEST_CASE("a stall is declared only once every host has confirmed it") {
  Scenario scenario({2}, 0, 10s);
  scenario.start();
  scenario.at(2s, event::Progressed{});
  CHECK(scenario.tick(11s, {h0, h1}).empty());
  CHECK(scenario.tick(13s, {h0}).empty());
  CHECK(scenario.tick(14s, {h1}) == Actions{{Do::diagnose}});
  CHECK(scenario.at(14s, event::Diagnosed{}) ==
        Actions{{Do::announce_stop}, {Do::stop_workers, h0}, {Do::stop_workers, h1}});
  CHECK(scenario.cause().is(Problem::Code::stalled));
}

TEST_CASE_FIXTURE(Scenario, "a collective's timeout puts the stop off until the stacks are in") {
  const Actions stop{{Do::announce_stop}, {Do::stop_workers, h0}, {Do::stop_workers, h1}};
  start();
  symptoms[0] = {Clock::time_point(1s), true, true, true};
  CHECK(at(1s, event::ProcessEnded{h0, p0, kError}) == Actions{{Do::diagnose}});
  CHECK(tick(9s, {h0, h1}).empty());
  SUBCASE("they come") { CHECK(at(9s, event::Diagnosed{}) == stop); }
  SUBCASE("they never come") { CHECK(tick(11s, {h0, h1}) == stop); }
  SUBCASE("the user has no patience") { CHECK(at(9s, event::Interrupted{SIGINT}) == stop); }
  at(11s, event::ProcessEnded{h1, p1, kTerminated, SIGTERM});
  clear(11s, {h0, h1});
  CHECK(cause().is(Problem::Code::collective_timeout));
  CHECK(machine.outcome().failures.at(1).process == p0);
}

TEST_CASE_FIXTURE(Scenario, "a rank that has crashed is the cause, though another has timed out") {
  start();
  symptoms[0] = {Clock::time_point(1s), true, true, true};
  symptoms[1] = {Clock::time_point(1s), false, true};
  at(1s, event::ProcessEnded{h0, p0, kError});
  at(1s, event::ProcessEnded{h1, p1, kError});
  at(1s, event::Diagnosed{});
  clear(1s, {h0, h1});
  CHECK(cause().process == p1);
}

TEST_CASE("restarts back off while attempts fail at once, and not after one that lasted") {
  Scenario scenario({1}, 100);
  scenario.start();
  Clock::duration now = 0s;
  std::vector<int> waits;
  for (const auto life : {1s, 1s, 1s, 1s, 1s, 1s, 1s, 1s, 1s, 10s}) {
    scenario.at(now += life, event::ProcessEnded{h0, p0, kError});
    Actions actions = scenario.clear(now, {h0});
    int& wait = waits.emplace_back();
    for (; std::ranges::count(actions, Action{Do::arrange}) == 0; ++wait) {
      actions = scenario.tick(now += 1s, {h0});
    }
    scenario.at(now, event::Arranged{});
  }
  CHECK(waits == std::vector{0, 0, 1, 2, 4, 8, 16, 30, 30, 0});
}

TEST_CASE("a lost host is retried, and then a spare takes its place") {
  Scenario scenario({.hosts = 4, .spares = 1}, 1);
  scenario.start();
  scenario.at(2s, event::LinkEnded{h1});
  CHECK(scenario.clear(2s, {h0, h2}) == Actions{{Do::announce_restart}, {Do::connect, h1}});
  SUBCASE("it comes back, however long its old workers take to leave") {
    scenario.at(3s, event::HostGreeted{h1});
    CHECK(scenario.tick(12s, {h0, h1, h2, h3}).empty());
    CHECK(scenario.at(12s, event::HostReady{h1, 1}) == Actions{{Do::arrange}});
    CHECK(scenario.machine.members() == Hosts{h0, h1, h2});
  }
  SUBCASE("it does not") {
    CHECK(scenario.at(2s, event::LinkEnded{h1}).empty());
    CHECK(scenario.tick(3s, {h0, h2, h3}) == Actions{{Do::connect, h1}});
    CHECK(scenario.tick(7s, {h0, h2, h3}) == Actions{{Do::warn_of_absence, h1}, {Do::arrange}});
    CHECK(scenario.machine.members() == Hosts{h0, h3, h2});
  }
}

TEST_CASE("a job shrinks to its fewest hosts, and grows again at a later restart") {
  Scenario scenario({.hosts = 3, .min_hosts = 2}, 2);
  scenario.start();
  scenario.at(20s, event::LinkEnded{h0});
  scenario.clear(20s, {h1, h2});
  scenario.tick(25s, {h1, h2});
  scenario.at(25s, event::Arranged{});
  CHECK(scenario.machine.members() == Hosts{h1, h2});
  scenario.at(26s, event::HostReady{h0, 1});
  scenario.at(40s, event::ProcessEnded{h1, p1, kError});
  scenario.clear(40s, {h1, h2});
  CHECK(scenario.machine.members() == Hosts{h1, h2, h0});
}

TEST_CASE("a job waits for its controller, which can still fail it") {
  Scenario scenario({.hosts = 1, .has_controller = true});
  scenario.start();
  CHECK(scenario.at(1s, event::ProcessEnded{h0, p0, {}}).empty());
  CHECK(scenario.clear(1s, {h0}).empty());
  scenario.at(2s, event::ProcessEnded{h1, p1, kError});
  scenario.clear(2s, {h1});
  CHECK(scenario.cause().process == ProcessId{1});
}

}  // namespace
}  // namespace platoon::launcher
