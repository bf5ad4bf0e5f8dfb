#include "simulated_lab.hpp"

#include <algorithm>
#include <deque>
#include <list>
#include <memory>
#include <stdexcept>
#include <utility>

#include "launcher/queue/scheduler.hpp"

namespace platoon::launcher {
namespace {

using Time = std::int64_t;
using JobKind = Workload::Job::Kind;

// Enough for the messages and lost races between one run's end and the next one's start.
constexpr Time kSettling = 3'000;

int index_of(LinkId host) { return static_cast<int>(host); }

bool are_equal(const Demand& one, const Demand& other) {
  const auto fields = [](const Demand::Offer& offer) {
    return std::tie(offer.host, offer.gpus, offer.least);
  };
  return one.total == other.total &&
         std::ranges::equal(one.offers, other.offers, {}, fields, fields);
}

class SimulatedLab {
 public:
  SimulatedLab(const Workload& work, Dice& dice, LabTally& tally)
      : work_(work), dice_(dice), tally_(tally), hosts_(work.gpus.size()) {
    for (const Workload::Queue& spec : work.queues) queues_.push_back({spec});
    for (const Workload::Job& job : work.jobs) {
      if (job.kind == JobKind::finite) ++finite_jobs_[work.queues[job.queue].user];
      after(job.launched_at, [this, &job] { launch(job, job.runs); });
    }
    for (const Workload::Fault& fault : work.faults) {
      after(fault.at, [this, &fault] { strike(fault); });
      calm_at_ = std::max<Time>(calm_at_, fault.at + fault.length);
    }
  }

  void play() {
    while (!events_.empty()) {
      const auto event = events_.extract(events_.begin());
      now_ = event.key();
      event.mapped()();
    }
    require(jobs_.empty(), "deadlock");
  }

 private:
  struct Job;
  struct Run {
    std::shared_ptr<Job> job;
    link::Holder holder;
    Shares shares;
    std::size_t claims_granted = 0;
    bool is_over = false;

    bool has_started() const { return claims_granted == shares.size(); }
  };
  using RunPointer = std::shared_ptr<Run>;

  struct Job {
    const Workload::Job& spec;
    int user = 0;
    Time launched_at = 0;
    Candidate candidate;  // its `runs` are those that wait
    int runs_under_way = 0;
    bool has_lost_race = false;

    auto order() const { return std::tie(candidate.who.queued_ms, candidate.who.job); }
    bool is_candidate() const {
      return candidate.runs > 0 && (spec.max_parallel == 0 || runs_under_way < spec.max_parallel);
    }
  };

  struct Wait {
    std::shared_ptr<Job> job;
    int starts = 0;  // when it began
  };

  struct Queue {
    const Workload::Queue& spec;
    HostStates views;  // of the hosts that it has a link to
    std::map<LinkId, std::vector<link::Waiter>> announced;
    std::set<LinkId> subscriptions;
    bool is_woken = false;
    int races_lost = 0;  // in a row
    Time tick_at = 0;
  };

  struct Host {
    int outages = 0;
    std::map<std::string, link::Holder> holders;       // by job
    std::map<int, std::vector<link::Waiter>> waiters;  // by queue
    std::multiset<link::GpuKey> used_outside;
    std::set<link::GpuKey> used_by_workers;
  };

  void after(Time delay, std::function<void()> event) {
    events_.emplace(now_ + delay, std::move(event));
  }

  // Either way between a queue and a host. Messages keep their order.
  void send(int queue, LinkId host, std::function<void()> message) {
    after(queues_[queue].spec.delays[index_of(host)], std::move(message));
  }

  void require(bool holds, const char* rule, const Job* job = nullptr) const {
    if (holds) return;
    throw std::runtime_error(std::string(rule) + " at " + std::to_string(now_) + " ms" +
                             (job != nullptr ? ", job " + job->candidate.who.job : ""));
  }

  // --- Hosts

  void show(LinkId id, int queue) {
    const Host& host = hosts_[index_of(id)];
    const std::string user = std::to_string(queues_[queue].spec.user);
    HostState state{.used_outside = {host.used_outside.begin(), host.used_outside.end()}};
    for (const auto& [job, holder] : host.holders) {
      state.claims.holders.emplace_back(holder).who.is_own = holder.who.user == user;
      if (queue_of_.at(job) == queue) state.unconfirmed.insert(job);
    }
    for (const auto& [from, waiters] : host.waiters) {
      if (from == queue) continue;
      for (const link::Waiter& waiter : waiters)
        state.claims.waiters.emplace_back(waiter).who.is_own = waiter.who.user == user;
    }
    send(queue, id, [this, id, queue, is_up = host.outages == 0, state = std::move(state)] {
      Queue& receiver = queues_[queue];
      receiver.views[id] = state;
      if (!is_up) {
        receiver.views.erase(id);
        receiver.announced.erase(id);
      }
      wake(queue, 0);
    });
  }

  void publish(LinkId host, int but_to = -1) {
    for (int queue = 0; queue < std::ssize(queues_); ++queue) {
      if (queue != but_to && queues_[queue].subscriptions.contains(host)) show(host, queue);
    }
  }

  bool claim(LinkId id, const Run& run) {
    Host& host = hosts_[index_of(id)];
    const GpuKeys& gpus = run.shares.at(id);
    const bool is_taken = std::ranges::any_of(host.holders, [&](const auto& held) {
      return std::ranges::find_first_of(held.second.gpus, gpus) != held.second.gpus.end();
    });
    if (is_taken || host.outages > 0) return false;
    (host.holders[run.holder.who.job] = run.holder).gpus = gpus;
    publish(id);
    return true;
  }

  void strike(const Workload::Fault& fault) {
    if (fault.kind == Workload::Fault::Kind::queue_dies) return kill_queue(fault);
    const LinkId id{fault.target};
    Host& host = hosts_[fault.target];
    const bool goes_down = fault.kind == Workload::Fault::Kind::host_down;
    if (goes_down) {
      ++host.outages;
      host.holders.clear();
      host.waiters.clear();
      lose_runs([&](const Run& run) { return run.shares.contains(id); });
    } else {
      host.used_outside.insert(fault.gpu);
    }
    publish(id);
    after(fault.length, [this, id, &host, &fault, goes_down] {
      if (goes_down) --host.outages;
      if (!goes_down) host.used_outside.erase(host.used_outside.find(fault.gpu));
      publish(id);
    });
  }

  // --- Queues

  void launch(const Workload::Job& spec, int runs) {
    Queue& queue = queues_[spec.queue];
    const Time clock = now_ + queue.spec.skew;
    const link::Claimant who{.job = std::to_string(100'000 + ++launches_),
                             .queued_ms = clock,
                             .user = std::to_string(queue.spec.user),
                             .is_own = true};
    const auto job = std::make_shared<Job>(
        Job{spec, queue.spec.user, now_, {.who = who, .runs = runs, .own = {0, clock}}});
    jobs_.insert(std::ranges::upper_bound(jobs_, job->order(), {}, &Job::order), job);
    for (const Demand::Offer& offer : spec.demand.offers) {
      if (queue.subscriptions.insert(offer.host).second) show(offer.host, spec.queue);
    }
    wake(spec.queue, 0);
    watch_oldest_job_of(job->user);
  }

  // Its user reruns what it had left.
  void kill_queue(const Workload::Fault& fault) {
    lose_runs([&](const Run& run) { return run.job->spec.queue == fault.target; });
    std::erase_if(jobs_, [&](const auto& job) {
      if (job->spec.queue != fault.target) return false;
      after(fault.length, [this, job] { launch(job->spec, job->candidate.runs); });
      return true;
    });
    watch_oldest_job_of(queues_[fault.target].spec.user);
  }

  void lose_runs(const std::function<bool(const Run&)>& is_hit) {
    for (const RunPointer& run : std::list(runs_)) {
      if (!is_hit(*run)) continue;
      ++tally_.runs_lost;
      end(run, /*waits_again=*/true);
    }
    for (int queue = 0; queue < std::ssize(queues_); ++queue) wake(queue, 0);
  }

  void wake(int queue, Time delay) {
    if (std::exchange(queues_[queue].is_woken, true)) return;
    after(delay, [this, queue] {
      queues_[queue].is_woken = false;
      while (start_next(queue)) {
      }
    });
  }

  HostStates states_for(int queue) const {
    HostStates states = queues_[queue].views;
    for (const RunPointer& run : runs_) {
      if (run->job->spec.queue != queue) continue;
      for (const auto& [host, gpus] : run->shares) {
        std::vector<link::Holder>& holders = states[host].claims.holders;
        std::erase_if(holders, [&](const auto& one) { return one.who.job == run->holder.who.job; });
        holders.emplace_back(run->holder).gpus = gpus;
        states[host].unconfirmed.erase(run->holder.who.job);
        if (!run->has_started()) states[host].unconfirmed.insert(run->holder.who.job);
      }
    }
    return states;
  }

  bool start_next(int index) {
    Queue& queue = queues_[index];
    std::vector<std::shared_ptr<Job>> jobs;
    std::vector<Candidate*> candidates;
    for (const auto& job : jobs_) {
      if (job->spec.queue != index || !job->is_candidate()) continue;
      job->candidate.demand = job->spec.demand;
      std::erase_if(job->candidate.demand.offers,
                    [&](const Demand::Offer& offer) { return !queue.views.contains(offer.host); });
      jobs.push_back(job);
      candidates.push_back(&job->candidate);
    }
    const HostStates states = jobs.empty() ? HostStates{} : states_for(index);
    Decision decision = decide(states, candidates, now_ + queue.spec.skew);
    if (decision.starts) {
      check_shares(*jobs[*decision.starts], decision.shares, states);
      check_order_in_queue(*jobs[*decision.starts]);
      reserve(jobs[*decision.starts], decision.shares);
      return true;
    }
    for (const auto& view : queue.views) announce(index, view.first, decision.waiters[view.first]);
    // In place of the allocator's steady tick, which changes a decision only at these moments.
    for (const Candidate* candidate : candidates) {
      const Time at = candidate->own.turn_ms - queue.spec.skew + kPatienceMs;
      if (at <= now_ || (queue.tick_at > now_ && queue.tick_at <= at)) continue;
      queue.tick_at = at;
      after(at - now_, [this, index] { wake(index, 0); });
    }
    return false;
  }

  void announce(int queue, LinkId host, const std::vector<link::Waiter>& waiters) {
    if (std::exchange(queues_[queue].announced[host], waiters) == waiters) return;
    send(queue, host, [this, queue, host, waiters] {
      if (hosts_[index_of(host)].outages > 0) return;
      hosts_[index_of(host)].waiters[queue] = waiters;
      publish(host, /*but_to=*/queue);
    });
  }

  // --- Runs

  void reserve(const std::shared_ptr<Job>& job, const Shares& shares) {
    const int queue = job->spec.queue;
    link::Holder holder{job->candidate.who, now_ + queues_[queue].spec.skew};
    holder.who.job += "." + std::to_string(++launches_);
    queue_of_[holder.who.job] = queue;
    const RunPointer run = runs_.emplace_back(std::make_shared<Run>(Run{job, holder, shares}));
    --job->candidate.runs;
    ++job->runs_under_way;
    for (const auto& share : shares) {
      send(queue, share.first, [this, queue, run, host = share.first] {
        send(queue, host, [this, run, is_granted = claim(host, *run)] { note(run, is_granted); });
      });
    }
  }

  void note(const RunPointer& run, bool is_granted) {
    if (run->is_over) return;
    if (is_granted) {
      ++run->claims_granted;
      if (run->has_started()) start(run);
      return;
    }
    ++tally_.races_lost;
    run->job->has_lost_race = true;
    const int queue = run->job->spec.queue;
    wake(queue, dice_.between(1, longest_back_off_ms(++queues_[queue].races_lost)));
    end(run, /*waits_again=*/true);
  }

  bool has_finite_jobs(int but_for_user = -1) const {
    return std::ranges::any_of(finite_jobs_, [&](const auto& count) {
      return count.first != but_for_user && count.second > 0;
    });
  }

  void start(const RunPointer& run) {
    Job& job = *run->job;
    for (const auto& [host, gpus] : run->shares) {
      for (const link::GpuKey gpu : gpus)
        require(hosts_[index_of(host)].used_by_workers.insert(gpu).second, "double booking", &job);
    }
    queues_[job.spec.queue].races_lost = 0;
    wake(job.spec.queue, 0);
    check_order_between_queues(job);
    tally_.runs_on_several_hosts += run->shares.size() > 1;
    tally_.endless_runs += job.spec.kind != JobKind::finite;
    tally_.waits_past_patience +=
        job.candidate.runs_started == 0 && now_ - job.launched_at > kPatienceMs;
    if (++job.candidate.runs_started == 1 && job.spec.kind == JobKind::stream && has_finite_jobs())
      launch(job.spec, 1);
    after(dice_.between(work_.longest_run / 4, work_.longest_run), [this, run] {
      if (!run->is_over) end(run, /*waits_again=*/false);
    });
  }

  void end(const RunPointer& run, bool waits_again) {
    Job& job = *run->job;
    run->is_over = true;
    runs_.remove(run);
    for (const auto& [host, gpus] : run->shares) {
      for (const link::GpuKey gpu : gpus) {
        if (run->has_started()) hosts_[index_of(host)].used_by_workers.erase(gpu);
      }
      send(job.spec.queue, host, [this, run, id = host] {
        if (hosts_[index_of(id)].holders.erase(run->holder.who.job) > 0) publish(id);
      });
    }
    if (job.spec.kind == JobKind::endless_sweep && !has_finite_jobs(job.user))
      job.candidate.runs = 0;
    job.candidate.runs += waits_again ? 1 : 0;
    if (--job.runs_under_way == 0 && job.candidate.runs == 0) {
      std::erase(jobs_, run->job);
      if (job.spec.kind == JobKind::finite) --finite_jobs_[job.user];
    }
    wake(job.spec.queue, 0);
    watch_oldest_job_of(job.user);
  }

  // --- The rules

  void check_shares(const Job& job, const Shares& shares, const HostStates& states) const {
    std::set<std::pair<LinkId, link::GpuKey>> taken;
    for (const auto& [host, gpus] : shares) {
      const auto offer = std::ranges::find(job.spec.demand.offers, host, &Demand::Offer::host);
      require(offer != job.spec.demand.offers.end() && std::ssize(gpus) >= offer->least,
              "a share on the wrong host", &job);
      for (const link::GpuKey gpu : gpus) {
        const auto has_it = [&](const auto& one) { return std::ranges::count(one.gpus, gpu) > 0; };
        require(has_it(*offer), "a GPU that does not suit", &job);
        require(taken.insert({host, gpu}).second && !states.at(host).used_outside.contains(gpu) &&
                    std::ranges::none_of(states.at(host).claims.holders, has_it),
                "double booking", &job);
      }
    }
    require(std::ssize(taken) == job.spec.demand.size(), "the wrong number of GPUs", &job);
  }

  std::vector<std::shared_ptr<Job>> equal_jobs_passed_by(const Job& job) {
    std::vector<std::shared_ptr<Job>> passed;
    for (const auto& earlier : jobs_) {
      if (earlier.get() == &job) break;
      if (earlier->user != job.user || !earlier->is_candidate()) continue;
      ++tally_.passes;
      if (are_equal(earlier->spec.demand, job.spec.demand)) passed.push_back(earlier);
    }
    return passed;
  }

  void check_order_in_queue(const Job& job) {
    for (const auto& earlier : equal_jobs_passed_by(job))
      require(earlier->spec.queue != job.spec.queue, "out of order in one queue", &job);
  }

  void check_order_between_queues(const Job& job) {
    for (const auto& earlier : equal_jobs_passed_by(job)) {
      // Its queue may not have shown it yet, or not have seen the GPUs that this one has.
      if (now_ < std::max(earlier->launched_at, calm_at_) + kSettling) continue;
      after(kSettling, [this, earlier, starts = earlier->candidate.runs_started] {
        require(earlier->candidate.runs_started > starts || earlier->has_lost_race,
                "passed from another queue", earlier.get());
      });
    }
  }

  // Sets the deadline of the user's oldest job, whenever that begins to wait.
  void watch_oldest_job_of(int user) {
    const auto oldest = std::ranges::find(jobs_, user, &Job::user);
    const bool waits = oldest != jobs_.end() && (*oldest)->runs_under_way == 0;
    std::shared_ptr<Wait>& latest = waits_[user];
    if (!waits) return latest.reset();
    const int starts = (*oldest)->candidate.runs_started;
    if (latest && latest->job == *oldest && latest->starts == starts) return;
    latest = std::make_shared<Wait>(Wait{*oldest, starts});
    const Time counted_in = std::max<Time>(calm_at_ - now_, 0) + work_.most_skew + kSettling;
    after(counted_in, [this, user, wait = latest] {
      const auto others =
          std::ranges::count_if(jobs_, [&](const auto& other) { return other->user != user; });
      after((others + 2) * (work_.longest_run + kSettling), [this, user, wait] {
        require(waits_[user] != wait || wait->job->candidate.runs_started > wait->starts,
                runs_.empty() ? "deadlock" : "starvation", wait->job.get());
      });
    });
  }

  const Workload& work_;
  Dice& dice_;
  LabTally& tally_;
  Time now_ = 0;
  Time calm_at_ = 0;
  std::multimap<Time, std::function<void()>> events_;
  std::vector<Host> hosts_;
  std::deque<Queue> queues_;
  std::vector<std::shared_ptr<Job>> jobs_;  // the unfinished ones, in the order of their launch
  std::list<RunPointer> runs_;
  std::map<std::string, int> queue_of_;  // each run
  int launches_ = 0;
  // These two are by user.
  std::map<int, int> finite_jobs_;
  std::map<int, std::shared_ptr<Wait>> waits_;
};

}  // namespace

std::string play(const Workload& work, Dice& dice, LabTally& tally) {
  try {
    SimulatedLab(work, dice, tally).play();
    return "";
  } catch (const std::runtime_error& broken) {
    return broken.what();
  }
}

}  // namespace platoon::launcher
