// Plays whole jobs against the job machine. The simulated world knows what really went wrong
// first; the machine sees only what links of unequal delay bring it, consequences included.

#include <algorithm>
#include <csignal>
#include <map>
#include <random>
#include <set>

#include <doctest/doctest.h>

#include "launcher/job/machine/job_machine.hpp"

namespace platoon::launcher {
namespace {

using namespace std::chrono_literals;
using std::chrono::milliseconds;
using Do = Action::Kind;

constexpr auto kHostTimeout = 8s;
constexpr auto kGrace = 4s;
constexpr int kPerHost = 2;

struct Tally {
  std::array<int, kOtherFailure + 1> endings{};
  int causes_found = 0;
  int causes_not_heard_first = 0;
  int restarts = 0;
  int changes_of_hosts = 0;
  int unfit_left_out = 0;
  int suspects_left_out = 0;
  int suspects_used = 0;
  int taken_back = 0;
  int ended_for_unfit_host = 0;
  int outages = 0;
  int blocked_disks = 0;
};

// What may go wrong besides processes and hosts that fail.
struct Hazards {
  bool unfit_hosts = false;
  bool outages = false;  // of a link, or of the launcher while it finds its disk blocked
};

class Simulation {
 public:
  Simulation(unsigned seed, Tally& tally, Hazards hazards = {})
      : random_(seed), tally_(tally), has_checks_(hazards.unfit_hosts) {
    for (int host = 0; host < size(); ++host) {
      hosts_[host].delay = up_to(200ms);
      hosts_[host].lacking = one_in(40);
      connect(host);
    }
    if (one_in(6)) interrupt(up_to(one_in(2) ? 1s : 30s));
    go_wrong_now_and_then();
    if (has_checks_) fall_ill_now_and_then();
    if (hazards.outages) hold_up_now_and_then();
    beat();
  }

  void run() {
    while (!finished_) {
      REQUIRE(now_ < Clock::time_point(10min));
      const auto next = agenda_.extract(agenda_.begin());
      now_ = next.key();
      next.mapped()();
    }
    CHECK(machine_.handle(event::Interrupted{SIGINT}, now_).empty());
    const Outcome& outcome = machine_.outcome();
    for (const Host& host : hosts_) CHECK_FALSE(host.linked);
    check_root_cause();
    CHECK(outcome.attempt == attempt_);
    CHECK((outcome.signal != 0) == interrupted_);
    const bool all_went_well = attempt_ >= 0 && succeeded_ == std::ssize(processes_);
    CHECK((outcome.exit_code == kSuccess) == (all_went_well && !interrupted_));
    // The machine gives up early only for want of hosts.
    if (!all_went_well && !interrupted_ && outcome.obstacles.empty()) {
      CHECK(attempt_ == policy_.max_restarts);
    }
    ++tally_.endings[outcome.exit_code];
    for (const Failure& obstacle : outcome.obstacles) {
      if (!obstacle.is(Problem::Code::unfit_host)) continue;
      // A doubt alone never ends a job.
      CHECK(obstacle.problem.severity == Problem::Severity::error);
      ++tally_.ended_for_unfit_host;
    }
  }

 private:
  struct Host {
    milliseconds delay{};
    int link = 0;         // counts links, so that what an old one carried is lost
    bool linked = false;  // as the launcher has it
    bool alive = false;   // its agent can still speak
    bool greeted = false;
    bool lacking = false;
    bool busy = false;  // from the start until it has said that it is cleared
    int signal_sent = 0;
    Clock::time_point down_until;
    Clock::time_point last_heard;
    Clock::time_point resumes_at;  // until then, its link keeps all messages
  };
  struct Process {
    int host;
    bool running = true;
    bool doomed = false;
    std::optional<Symptom> symptom;
  };
  enum class Verdict { none, fit, suspect, unfit };
  // It outlasts the host's links.
  struct Health {
    Clock::time_point unfit_until;
    Clock::time_point suspect_until;
    Verdict heard = Verdict::none;  // since the host's last attempt, or its link's start
    bool was_left_out = false;
    bool is_doubted = false;  // by the latest check that did not find it unfit
  };
  using Origin = std::pair<int, int>;  // host and rank; -1 for none

  int size() const { return static_cast<int>(hosts_.size()); }
  int below(int bound) { return static_cast<int>(random_() % bound); }
  bool one_in(int odds) { return below(odds) == 0; }
  milliseconds up_to(milliseconds most) { return milliseconds(random_() % (most.count() + 1)); }
  int processes_of(int host) const { return host == policy_.sizes.hosts ? 1 : kPerHost; }

  JobMachine::Policy draw_policy() {
    const int hosts = 1 + below(5);
    const int spares = one_in(2) ? below(hosts) : 0;
    const int min_hosts = one_in(2) ? 1 + below(hosts - spares) : 0;
    return {{hosts, spares, min_hosts, one_in(3)}, kHostTimeout, 1s, 3s, below(4), one_in(4)};
  }

  void after(Clock::duration delay, Callback step) {
    agenda_.emplace(now_ + delay, std::move(step));
  }
  void later_in_attempt(Clock::duration delay, const Callback& step) {
    after(delay, [this, step, attempt = attempt_] {
      if (attempt == attempt_) step();
    });
  }

  // --- Links

  Clock::duration delay_of(int host) const {
    return std::max(hosts_[host].resumes_at, now_) - now_ + hosts_[host].delay;
  }

  // A job must not notice either, other than by getting its news late.
  void hold_up_now_and_then() {
    after(kHostTimeout + up_to(10s), [this] {
      hold_up_now_and_then();
      if (!in_attempt_) return;
      const bool is_disk = one_in(4);
      const Clock::duration length = is_disk ? 400ms : up_to(kHostTimeout - 2s);
      all_resume_at_ = now_ + length;
      ++(is_disk ? tally_.blocked_disks : tally_.outages);
      for (int host = 0; host < size(); ++host) {
        if (!is_disk && one_in(2)) continue;
        hosts_[host].resumes_at = all_resume_at_;
        if (!is_disk) say(host, event::LinkResumed{HostId{host}});
      }
      if (!is_disk) return;
      launcher_resumes_at_ = all_resume_at_;
      after(length, [=, this] { deliver(event::Paused{length}); });
    });
  }

  // Without an event, this sends a heartbeat.
  void say(int host, const std::optional<Event>& event) {
    if (!hosts_[host].alive) return;
    after(delay_of(host), [this, host, event, link = hosts_[host].link] {
      if (hosts_[host].link != link || !hosts_[host].linked) return;
      if (event && std::holds_alternative<event::LinkEnded>(*event)) {
        hosts_[host].linked = false;
      } else {
        hosts_[host].last_heard = now_;
      }
      if (!event) return;
      if (const auto* checked = std::get_if<event::HostChecked>(&*event)) hear(host, *checked);
      if (const auto* ended = std::get_if<event::ProcessEnded>(&*event)) {
        succeeded_ += ended->status.succeeded() ? 1 : 0;
      }
      deliver(*event);
    });
  }

  void end_link(int host) {
    say(host, event::LinkEnded{HostId{host}});
    hosts_[host].alive = false;
  }

  void connect(int index) {
    Host& host = hosts_[index];
    CHECK_FALSE(host.linked);
    host = {host.delay, host.link + 1,   true, true, false, host.lacking, false,
            0,          host.down_until, now_};
    health_[index].heard = Verdict::none;
    // A new agent says nothing of the old one's processes.
    for (Process& process : processes_) process.running &= process.host != index;
    if (now_ < host.down_until) {
      if (one_in(2)) end_link(index);
      host.alive = false;
      return;
    }
    after(up_to(500ms), [this, index, link = host.link] {
      if (hosts_[index].link != link) return;
      hosts_[index].greeted = true;
      say(index, event::HostGreeted{HostId{index}});
      say(index,
          hosts_[index].lacking
              ? Event(event::Failed{{{Problem::Code::no_folder}, HostId{index}}})
              : Event(event::HostReady{HostId{index}, processes_of(index), has_checks(index)}));
    });
  }

  void beat() {
    after(1s, [this] {
      for (int host = 0; host < size(); ++host) {
        if (hosts_[host].busy && origins_.empty()) say(host, event::Progressed{});
        if (hosts_[host].greeted) say(host, std::nullopt);
        if (!hosts_[host].linked || now_ - hosts_[host].last_heard < kHostTimeout) continue;
        // The HostSet gives up on a silent host.
        act_on_host(Do::drop_link, host);
        deliver(event::LinkEnded{HostId{host}});
      }
      if (now_ >= launcher_resumes_at_) deliver(event::Tick{});
      beat();
    });
  }

  // --- Health

  bool has_checks(int host) const { return has_checks_ && host < policy_.sizes.hosts; }

  void fall_ill_now_and_then() {
    after(up_to(one_in(4) ? 1s : 20s), [this] {
      fall_ill_now_and_then();
      Health& health = health_[below(policy_.sizes.hosts)];
      (one_in(2) ? health.unfit_until : health.suspect_until) = now_ + up_to(one_in(2) ? 6s : 40s);
    });
  }

  void check(int host) {
    CHECK(has_checks(host));
    CHECK_FALSE(hosts_[host].busy);
    health_[host].heard = Verdict::none;
    after(up_to(one_in(20) ? 12s : 300ms), [this, host, link = hosts_[host].link] {
      if (hosts_[host].link != link) return;
      event::HostChecked checked{HostId{host}};
      if (now_ < health_[host].suspect_until)
        checked.finding = {Problem::Code::unfit_host, "", "", Problem::Severity::warning};
      if (now_ < health_[host].unfit_until) checked.finding = {Problem::Code::unfit_host};
      say(host, checked);
    });
  }

  void hear(int host, const event::HostChecked& checked) {
    const bool is_error = checked.finding && checked.finding->severity == Problem::Severity::error;
    if (!is_error) health_[host].is_doubted = checked.finding.has_value();
    health_[host].heard = is_error          ? Verdict::unfit
                          : checked.finding ? Verdict::suspect
                                            : Verdict::fit;
  }

  void check_health_of_members(const std::vector<int>& members) {
    for (int host = 0; has_checks_ && host < policy_.sizes.hosts; ++host) {
      Health& health = health_[host];
      if (std::ranges::count(members, host) == 0) {
        health.was_left_out |= health.heard > Verdict::fit;
        tally_.unfit_left_out += health.heard == Verdict::unfit ? 1 : 0;
        continue;
      }
      CHECK((health.heard == Verdict::fit || health.heard == Verdict::suspect));
      const bool was_left_out = std::exchange(health.was_left_out, false);
      tally_.taken_back += was_left_out && health.heard == Verdict::fit ? 1 : 0;
      health.heard = Verdict::none;
    }
  }

  // A suspect host takes part only if the attempt would be too small without the suspects, or
  // all hosts of the last one are suspect.
  void use_suspect() {
    const auto is_fit = [this](HostId host) {
      return health_[number_of(host)].heard == Verdict::fit;
    };
    const auto& sizes = policy_.sizes;
    // After three failures, a host that has passed its check may be suspect too.
    const auto is_doubted = [this](int host) { return health_[host].is_doubted; };
    const bool is_common =
        last_members_.size() > 1 && std::ranges::all_of(last_members_, is_doubted);
    if (attempt_ < 2 && !is_common) {
      CHECK(std::ranges::count_if(machine_.members(), is_fit) <
            (sizes.min_hosts > 0 ? sizes.min_hosts : sizes.hosts - sizes.spares));
    }
    ++tally_.suspects_used;
  }

  // --- Processes

  void start() {
    CHECK_FALSE(interrupted_);
    CHECK(++attempt_ <= policy_.max_restarts);
    std::vector<int> hosts;
    for (const HostId host : machine_.members()) hosts.push_back(number_of(host));
    const auto& sizes = policy_.sizes;
    CHECK(std::set(hosts.begin(), hosts.end()).size() == hosts.size());
    CHECK(std::ssize(hosts) <= sizes.hosts - sizes.spares);
    CHECK(std::ssize(hosts) >=
          (sizes.min_hosts > 0 ? sizes.min_hosts : sizes.hosts - sizes.spares));
    if (attempt_ > 0 && hosts != last_members_) ++tally_.changes_of_hosts;
    last_members_ = hosts;
    check_health_of_members(hosts);
    if (sizes.has_controller) hosts.push_back(sizes.hosts);

    processes_.clear();
    origins_.clear();
    succeeded_ = 0;
    stop_heard_at_.reset();
    first_heard_.reset();
    in_attempt_ = true;
    const auto length = up_to(15s);
    for (const int host : hosts) {
      CHECK((hosts_[host].linked && hosts_[host].greeted && !hosts_[host].lacking));
      CHECK_FALSE(std::exchange(hosts_[host].busy, true));
      hosts_[host].signal_sent = 0;
      if (!hosts_[host].alive) origins_.emplace(host, -1);
      for (int i = 0; i < processes_of(host); ++i) {
        later_in_attempt(length + up_to(500ms), [this, rank = std::ssize(processes_)] {
          if (origins_.empty()) end(static_cast<int>(rank), {});
        });
        processes_.push_back({host});
      }
    }
  }

  void end(int rank, ExitStatus status) {
    const int host = processes_[rank].host;
    if (!std::exchange(processes_[rank].running, false)) return;
    say(host, event::ProcessEnded{HostId{host}, ProcessId{rank}, status, hosts_[host].signal_sent});
    if (runs_something(host) || !hosts_[host].alive) return;
    hosts_[host].busy = false;
    say(host, event::HostCleared{HostId{host}});
  }

  bool runs_something(int host) const {
    return std::ranges::any_of(
        processes_, [host](const Process& other) { return other.host == host && other.running; });
  }

  void signal(int host, int signal) {
    hosts_[host].signal_sent = hosts_[host].signal_sent == SIGKILL ? SIGKILL : signal;
    for (int rank = 0; rank < std::ssize(processes_); ++rank) {
      if (processes_[rank].host != host || processes_[rank].doomed) continue;
      const bool is_deaf = signal == SIGTERM && one_in(10);
      if (!is_deaf) later_in_attempt(up_to(20ms), [=, this] { end(rank, {.signal = signal}); });
    }
    if (signal == SIGTERM) later_in_attempt(kGrace, [=, this] { this->signal(host, SIGKILL); });
  }

  void print_error(int rank, bool lost_peer) {
    const int host = processes_[rank].host;
    if (hosts_[host].alive) processes_[rank].symptom = {now_ + delay_of(host), lost_peer, true};
  }

  // Peers lose their connections and die of it, often before the root cause is reported.
  void spread(Clock::duration delay, int spared_host, int spared_rank) {
    for (int rank = 0; rank < std::ssize(processes_); ++rank) {
      if (rank == spared_rank || processes_[rank].host == spared_host || one_in(3)) continue;
      later_in_attempt(delay + up_to(30ms), [this, rank] {
        if (!processes_[rank].running) return;
        print_error(rank, /*lost_peer=*/true);
        end(rank, {.code = 1});
      });
    }
  }

  // --- Faults

  void interrupt(Clock::duration delay) {
    after(delay, [this] {
      deliver(event::Interrupted{SIGINT, std::exchange(interrupted_, true)});
      if (one_in(3)) interrupt(up_to(2s));
    });
  }

  void go_wrong_now_and_then() {
    after(up_to(one_in(4) ? 1s : calm_), [this] {
      go_wrong_now_and_then();
      const int host = below(size());
      const bool is_at_work = in_attempt_ && hosts_[host].alive && runs_something(host);
      // Two independent faults at nearly the same time have no first.
      const bool is_settled =
          stop_heard_at_ && now_ > std::max(*stop_heard_at_, all_resume_at_) + 2s;
      if (!in_attempt_ || is_settled || !hosts_[host].busy) {
        if (one_in(2) && now_ >= hosts_[host].resumes_at) fail_host(host);
      } else if (is_at_work && origins_.empty()) {
        fail_first(host);
      }
    });
  }

  void fail_host(int host) {
    // What an outage has held up is lost with the host.
    if (now_ < hosts_[host].resumes_at && hosts_[host].alive) ++hosts_[host].link;
    hosts_[host].down_until = now_ + up_to(one_in(2) ? 2s : 40s);
    if (one_in(2)) end_link(host);
    hosts_[host].alive = false;
  }

  void fail_first(int host) {
    const int rank = static_cast<int>(
        std::ranges::find_if(
            processes_, [host](const Process& one) { return one.host == host && one.running; }) -
        processes_.begin());
    const int fault = below(6);
    origins_.emplace(fault == 5 ? -1 : host, fault < 3 ? rank : -1);
    if (fault < 3) spread({}, -1, rank);
    if (fault == 0) {  // a traceback, and a slow exit
      print_error(rank, /*lost_peer=*/false);
      later_in_attempt(up_to(2s), [this, rank] { end(rank, {.code = 1}); });
    } else if (fault == 1) {  // SIGKILL, which takes a large process a while
      processes_[rank].doomed = true;
      later_in_attempt(up_to(300ms), [this, rank] { end(rank, {.signal = SIGKILL}); });
    } else if (fault == 2) {  // an exit without a word
      end(rank, {.code = 3});
    } else if (fault == 3) {
      fail_host(host);
      spread(up_to(one_in(2) ? 50ms : 10s), host, -1);
    } else if (fault == 4) {  // the agent gives up
      say(host, event::Failed{{{Problem::Code::agent_failed}, HostId{host}}});
      signal(host, SIGTERM);
      spread({}, host, -1);
    }  // else a hang: nothing ends by itself any more
  }

  // --- The launcher's side

  void deliver(const Event& event) {
    for (const Action& action : machine_.handle(event, now_)) {
      REQUIRE_FALSE(finished_);
      action.kind >= Do::connect ? act_on_host(action.kind, number_of(action.host))
                                 : act(action.kind);
    }
  }

  void act(Do kind) {
    if (kind == Do::arrange) {
      after(up_to(100ms), [this, round = ++round_] {
        if (round == round_) deliver(event::Arranged{});
      });
    } else if (kind == Do::cancel_arranging) {
      ++round_;
    } else if (kind == Do::start_workers) {
      start();
    } else if (kind == Do::diagnose) {
      // With a slow first host, the stacks never come.
      if (hosts_[0].delay < 180ms)
        later_in_attempt(hosts_[0].delay, [this] { deliver(event::Diagnosed{}); });
    } else if (kind == Do::fetch_results) {
      later_in_attempt(up_to(3s), [this] { deliver(event::ResultsFetched{}); });
    } else if (kind == Do::examine_gpus) {
      // Now and then a driver hangs.
      if (!one_in(10)) later_in_attempt(up_to(300ms), [this] { deliver(event::GpusExamined{}); });
    } else if (kind == Do::announce_stop) {
      CHECK((interrupted_ || !origins_.empty()));
      stop_heard_at_ = now_;
      if (!interrupted_) first_heard_ = origin();
    } else if (kind == Do::announce_restart) {
      CHECK_FALSE(interrupted_);
      ++tally_.restarts;
      check_root_cause();
    }
    finished_ = kind == Do::finish;
  }

  void act_on_host(Do kind, int index) {
    Host& host = hosts_[index];
    if (kind == Do::connect) return connect(index);
    if (kind == Do::warn_of_absence || kind == Do::clear_suspicion) return;
    CHECK(host.linked);
    if (kind == Do::check) {
      check(index);
    } else if (kind == Do::use_suspect) {
      use_suspect();
    } else if (kind == Do::avoid_suspect) {
      CHECK(std::ranges::count(machine_.members(), HostId{index}) == 0);
      ++tally_.suspects_left_out;
    } else if (kind == Do::stop_workers || kind == Do::kill_workers) {
      later_in_attempt(delay_of(index),
                       [=, this] { signal(index, kind == Do::stop_workers ? SIGTERM : SIGKILL); });
    } else if (kind == Do::close_link) {
      CHECK_FALSE(host.busy);
      end_link(index);
    } else if (kind == Do::drop_link) {
      // A host that works and answers is never given up.
      CHECK_FALSE((host.alive && host.busy && now_ > host.resumes_at + 1s));
      host.linked = host.alive = false;
    }
  }

  Origin origin() const {
    const Failure& cause = machine_.outcome().failures.at(0);
    return {cause.host ? number_of(*cause.host) : -1,
            cause.process ? number_of(*cause.process) : -1};
  }

  void check_root_cause() {
    if (!std::exchange(in_attempt_, false) || !first_heard_) return;
    CHECK(origins_.contains(origin()));
    ++tally_.causes_found;
    if (!origins_.contains(*first_heard_)) ++tally_.causes_not_heard_first;
  }

  std::mt19937 random_;
  Tally& tally_;
  const bool has_checks_;
  const JobMachine::Policy policy_ = draw_policy();
  const milliseconds calm_ = 4s + up_to(30s);
  Clock::time_point now_;
  Clock::time_point all_resume_at_;
  Clock::time_point launcher_resumes_at_;
  std::multimap<Clock::time_point, Callback> agenda_;
  std::vector<Host> hosts_ =
      std::vector<Host>(policy_.sizes.hosts + (policy_.sizes.has_controller ? 1 : 0));
  std::vector<Health> health_ = std::vector<Health>(hosts_.size());
  JobMachine machine_{policy_,
                      {[this](HostId host) { return hosts_[number_of(host)].last_heard; },
                       [this](ProcessId id) { return processes_[number_of(id)].symptom; }}};
  int round_ = 0;
  int attempt_ = -1;
  bool interrupted_ = false;
  bool finished_ = false;

  // Of the latest attempt.
  bool in_attempt_ = false;
  std::vector<int> last_members_;
  std::vector<Process> processes_;  // by rank
  std::set<Origin> origins_;        // several only if hosts were lost unnoticed before the start
  std::optional<Origin> first_heard_;
  std::optional<Clock::time_point> stop_heard_at_;
  int succeeded_ = 0;
};

TEST_CASE("in any order of failures a job ends, names the root cause, and keeps to its restarts") {
  Tally tally;
  for (unsigned seed = 0; seed < 10'000; ++seed) {
    CAPTURE(seed);
    Simulation(seed, tally).run();
  }
  // The seeds do reach the hard cases.
  for (const int count : tally.endings) CHECK(count > 20);
  CHECK(tally.causes_found > 4000);
  CHECK(tally.causes_not_heard_first > 1000);
  CHECK(tally.restarts > 2000);
  CHECK(tally.changes_of_hosts > 200);
}

TEST_CASE("among unfit hosts, each attempt runs on hosts that have just passed their checks") {
  Tally tally;
  for (unsigned seed = 0; seed < 5'000; ++seed) {
    CAPTURE(seed);
    Simulation(seed, tally, {.unfit_hosts = true}).run();
  }
  CHECK(tally.causes_found > 1000);
  CHECK(tally.unfit_left_out > 100);
  CHECK(tally.suspects_left_out > 100);
  CHECK(tally.suspects_used > 100);
  CHECK(tally.taken_back > 10);
  CHECK(tally.ended_for_unfit_host > 100);
}

TEST_CASE("an outage or a blocked disk stops no attempt, and misleads no search for a cause") {
  Tally tally;
  for (unsigned seed = 0; seed < 5'000; ++seed) {
    CAPTURE(seed);
    Simulation(seed, tally, {.unfit_hosts = seed % 2 == 0, .outages = true}).run();
  }
  CHECK(tally.causes_found > 1000);
  CHECK(tally.outages > 1000);
  CHECK(tally.blocked_disks > 300);
}

}  // namespace
}  // namespace platoon::launcher
