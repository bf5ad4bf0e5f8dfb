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
using Hosts = std::vector<int>;

constexpr ExitStatus kError{.code = 1};
constexpr ExitStatus kTerminated{.signal = SIGTERM};

// Each host has one process, whose rank is the host's id.
struct Story {
  explicit Story(HostPool::Sizes sizes = {2}, int max_restarts = 0, Clock::duration stall = {})
      : machine({sizes, 20s, 1s, stall, max_restarts}, [this](int rank) { return symptoms[rank]; },
                {}),
        hosts(sizes.hosts + (sizes.has_controller ? 1 : 0)) {}

  Actions at(Clock::duration time, const Event& event) {
    return machine.handle(event, Clock::time_point(time));
  }
  void start() {
    for (int host = 0; host < hosts; ++host) at(0s, event::HostReady{host, 1});
    REQUIRE(at(0s, event::Arranged{}) == Actions{{Do::start_workers}});
  }
  Actions tick(Clock::duration time, const Hosts& heard) {
    for (const int host : heard) at(time, event::HostHeard{host});
    return at(time, event::Tick{});
  }
  Actions clear(Clock::duration time, const Hosts& cleared) {
    Actions last;
    for (const int host : cleared) last = at(time, event::HostCleared{host});
    return last;
  }
  const Failure& cause() const { return machine.outcome().failures.at(0); }

  std::map<int, std::optional<Symptom>> symptoms;
  JobMachine machine;
  int hosts;
};

TEST_CASE_FIXTURE(Story, "what every host lacks is bad input, and what one lacks is its fault") {
  ExitCode expected = kBadInput;
  at(0s, event::Failed{{Failure::Kind::lacking, 0}});
  SUBCASE("every host") { at(0s, event::Failed{{Failure::Kind::lacking, 1}}); }
  SUBCASE("one host") {
    at(0s, event::HostReady{1, 1});
    expected = kSystemFailed;
  }
  at(0s, event::LinkEnded{0});
  CHECK(at(0s, event::LinkEnded{1}) == Actions{{Do::finish}});
  CHECK(machine.outcome().exit_code == expected);
}

TEST_CASE_FIXTURE(Story, "silence earns one warning, and a pause short of the timeout no more") {
  start();
  CHECK(tick(5s, {0}) == Actions{{Do::warn_of_silence, 1}});
  CHECK(tick(19s, {0}).empty());
  at(19s, event::HostHeard{0});
  CHECK(tick(19s, {1}).empty());
  CHECK(tick(39s, {1}) == Actions{{Do::drop_link, 0}, {Do::announce_stop}, {Do::stop_workers, 1}});
}

TEST_CASE_FIXTURE(Story, "a second Ctrl-C cuts the grace short, and a second SIGTERM does not") {
  start();
  CHECK(at(0s, event::Interrupted{SIGTERM}) ==
        Actions{{Do::announce_stop}, {Do::stop_workers, 0}, {Do::stop_workers, 1}});
  CHECK(at(0s, event::Interrupted{SIGTERM}).empty());
  CHECK(at(0s, event::Interrupted{SIGINT}) ==
        Actions{{Do::kill_workers, 0}, {Do::kill_workers, 1}});
  CHECK(at(3s, event::Tick{}) == Actions{{Do::drop_link, 0}, {Do::drop_link, 1}, {Do::finish}});
  CHECK(machine.outcome().signal == SIGTERM);
}

TEST_CASE_FIXTURE(Story, "a launcher that slept takes the blame for the hosts that gave it up") {
  start();
  at(60s, event::Paused{60s});
  CHECK(at(60s, event::Tick{}).empty());
  at(60s, event::LinkEnded{0});
  CHECK(cause().kind == Failure::Kind::pause);
}

TEST_CASE_FIXTURE(Story, "a host that is lost once all work is done fails nothing") {
  start();
  for (const int host : {0, 1}) at(1s, event::ProcessEnded{host, host, {}});
  CHECK(at(1s, event::LinkEnded{0}) == Actions{{Do::warn_of_absence, 0}});
  clear(1s, {1});
  CHECK(at(1s, event::LinkEnded{1}) == Actions{{Do::finish}});
  CHECK(machine.outcome().exit_code == kSuccess);
}

TEST_CASE_FIXTURE(Story,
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
  at(40s, event::ProcessEnded{0, 0, kError});
  at(41s, event::ProcessEnded{1, 1, kTerminated, SIGTERM});
  clear(41s, {0, 1});
  CHECK(cause().rank == expected);
}

TEST_CASE("what a stopped rank only logged yields to any failure that explains the lost peer") {
  const Clock::time_point start_time;
  Story story({3});
  story.symptoms = {{0, Symptom{start_time + 40s, true, true}}, {1, Symptom{start_time + 30s}}};
  story.start();
  story.at(40s, event::ProcessEnded{0, 0, kError});
  story.at(40s, event::ProcessEnded{1, 1, kTerminated, SIGTERM});
  SUBCASE("a traceback") {
    story.symptoms[2] = {start_time + 39s, false, true};
    story.at(40s, event::ProcessEnded{2, 2, kTerminated, SIGTERM});
  }
  SUBCASE("a bare exit code, however late") { story.at(50s, event::ProcessEnded{2, 2, kError}); }
  SUBCASE("a lost host") { story.at(40s, event::LinkEnded{2}); }
  story.clear(50s, {0, 1, 2});
  CHECK(story.cause().host == 2);
}

TEST_CASE_FIXTURE(Story, "a death by SIGPIPE is a consequence") {
  start();
  at(1s, event::ProcessEnded{0, 0, {.signal = SIGPIPE}});
  at(1100ms, event::ProcessEnded{1, 1, kError});
  clear(2s, {0, 1});
  CHECK(cause().rank == 1);
}

TEST_CASE("a stall is declared only once every host has confirmed it") {
  Story story({2}, 0, 10s);
  story.start();
  story.at(2s, event::Progressed{});
  CHECK(story.tick(11s, {0, 1}).empty());
  CHECK(story.tick(13s, {0}).empty());
  CHECK(story.tick(14s, {1}) ==
        Actions{{Do::inspect}, {Do::announce_stop}, {Do::stop_workers, 0}, {Do::stop_workers, 1}});
  CHECK(story.cause().kind == Failure::Kind::stall);
}

TEST_CASE("restarts back off while attempts fail at once, and not after one that lasted") {
  Story story({1}, 100);
  story.start();
  Clock::duration now = 0s;
  std::vector<int> waits;
  for (const auto life : {1s, 1s, 1s, 1s, 1s, 1s, 1s, 1s, 1s, 10s}) {
    story.at(now += life, event::ProcessEnded{0, 0, kError});
    Actions actions = story.clear(now, {0});
    int& wait = waits.emplace_back();
    for (; std::ranges::count(actions, Action{Do::arrange}) == 0; ++wait) {
      actions = story.tick(now += 1s, {0});
    }
    story.at(now, event::Arranged{});
  }
  CHECK(waits == std::vector{0, 0, 1, 2, 4, 8, 16, 30, 30, 0});
}

TEST_CASE("a lost host is retried, and then a spare takes its place") {
  Story story({.hosts = 4, .spares = 1}, 1);
  story.start();
  story.at(2s, event::LinkEnded{1});
  CHECK(story.clear(2s, {0, 2}) == Actions{{Do::announce_restart}, {Do::connect, 1}});
  SUBCASE("it comes back, however long its old workers take to leave") {
    story.at(3s, event::HostGreeted{1});
    CHECK(story.tick(12s, {0, 1, 2, 3}).empty());
    CHECK(story.at(12s, event::HostReady{1, 1}) == Actions{{Do::arrange}});
    CHECK(story.machine.members() == Hosts{0, 1, 2});
  }
  SUBCASE("it does not") {
    CHECK(story.at(2s, event::LinkEnded{1}).empty());
    CHECK(story.tick(3s, {0, 2, 3}) == Actions{{Do::connect, 1}});
    CHECK(story.tick(7s, {0, 2, 3}) == Actions{{Do::warn_of_absence, 1}, {Do::arrange}});
    CHECK(story.machine.members() == Hosts{0, 3, 2});
  }
}

TEST_CASE("a job shrinks to its fewest hosts, and grows again at a later restart") {
  Story story({.hosts = 3, .min_hosts = 2}, 2);
  story.start();
  story.at(20s, event::LinkEnded{0});
  story.clear(20s, {1, 2});
  story.tick(25s, {1, 2});
  story.at(25s, event::Arranged{});
  CHECK(story.machine.members() == Hosts{1, 2});
  story.at(26s, event::HostReady{0, 1});
  story.at(40s, event::ProcessEnded{1, 1, kError});
  story.clear(40s, {1, 2});
  CHECK(story.machine.members() == Hosts{1, 2, 0});
}

TEST_CASE("a job waits for its controller, which can still fail it") {
  Story story({.hosts = 1, .has_controller = true});
  story.start();
  CHECK(story.at(1s, event::ProcessEnded{0, 0, {}}).empty());
  CHECK(story.clear(1s, {0}).empty());
  story.at(2s, event::ProcessEnded{1, 1, kError});
  story.clear(2s, {1});
  CHECK(story.cause().rank == 1);
}

}  // namespace
}  // namespace platoon::launcher
