#include "launcher/job/health/health_checks.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "launcher/job/health/gpu_findings.hpp"
#include "launcher/job/machine/failure_streaks.hpp"

namespace platoon::launcher {
namespace {

constexpr std::chrono::milliseconds kMemoryPollInterval{250};
// An examination that is cut short sooner than this, as by Ctrl-C, says nothing of the driver.
constexpr std::chrono::seconds kSilentDriver{5};

// As for the first listing: without persistence mode, a driver takes seconds to start each GPU.
std::int64_t check_timeout_ms(const config::Plan& plan) {
  return 3 * to_milliseconds(plan.host_timeout.value);
}

bool makes_unfit(const std::optional<Problem>& finding) {
  return finding && finding->severity == Problem::Severity::error;
}

std::string first_line_of(const Problem& problem) { return split(problem.what, '\n').front(); }

bool quotes_cuda_error(const Explanation& explanation) {
  const std::string text = to_lower(join(explanation.last_lines, "\n"));
  return text.find("cuda error") != text.npos && text.find(" ecc ") == text.npos;
}

}  // namespace

link::RunHealthCheck health_check_request(const HostSetup& host, const config::Plan& plan) {
  return {plan.health_check.value, shared_variables(host.placement), check_timeout_ms(plan)};
}

HealthChecks::Entry& HealthChecks::entry_of(HostId host) {
  return entries_.try_emplace(host, context_.connector.loop).first->second;
}

bool HealthChecks::add(HostId host) {
  const HostSetup& setup = context_.setups[host];
  if (setup.role != Role::worker) return false;
  Entry& entry = entry_of(host);
  if (entry.listing.boot_id != setup.gpus.boot_id) {
    entry.may_hold_memory = false;
    entry.logged.clear();
  }
  entry.has_gpus = !setup.placement.to_claim.empty();
  entry.listing = setup.gpus;
  entry.is_fresh = true;
  return entry.has_gpus || !context_.connector.plan.health_check.value.empty();
}

void HealthChecks::cancel(HostId host) {
  Entry& entry = entry_of(host);
  entry.has_gpus = entry.is_fresh = entry.is_listing = entry.is_checking = false;
  entry.request.reset();
  entry.timer.cancel();
  end_examination_of(host);
}

void HealthChecks::note_start(const std::vector<HostId>& members) {
  for (const HostId host : members) {
    Entry& entry = entry_of(host);
    entry.before = entry.listing;
    entry.may_hold_memory = entry.has_gpus;
    entry.memory_awaited_until.reset();
    entry.examination = Examination::none;
    entry.survivors.clear();
    entry.logged.clear();
  }
}

void HealthChecks::note_survivors(HostId host, const std::vector<int>& pids) {
  entry_of(host).survivors = pids;
}

// --- Listing

void HealthChecks::list_gpus(HostId host) {
  Entry& entry = entry_of(host);
  entry.is_listing = true;
  const auto take = [this, host, &entry](Result<link::GpusChecked> result) {
    entry.is_listing = false;
    entry.is_fresh = true;
    entry.listing = std::move(result.reply.inventory);
    if (result.problem)
      entry.listing.nvidia.fault = entry.listing.amd.fault = entry.listing.intel.fault =
          result.problem;
    for (Problem& fault : logged_faults(context_.setups[host].placement, result.reply.xids)) {
      if (std::ranges::count(entry.logged, fault.what, &Problem::what) == 0)
        entry.logged.push_back(std::move(fault));
      entry.logged_at = Clock::now();
    }
    if (examining_.contains(host)) entry.examination = Examination::answered;
    end_examination_of(host);
    if (entry.is_checking) judge(host);
  };
  entry.request = context_.hosts.ask(
      host, link::CheckGpus{check_timeout_ms(context_.connector.plan)}, kNoDeadline, take);
}

std::vector<Problem> HealthChecks::gpu_faults(HostId host) {
  const HostSetup& setup = context_.setups[host];
  Entry& entry = entry_of(host);
  if (Clock::now() >= entry.logged_at + kSuspicionTime) entry.logged.clear();
  std::vector<Problem> faults = listed_faults(setup.placement, setup.gpus, entry.listing);
  faults.insert(faults.end(), entry.logged.begin(), entry.logged.end());
  return faults;
}

// --- After a failure

void HealthChecks::examine(const std::vector<HostId>& members) {
  examination_began_ = Clock::now();
  for (const HostId host : members) {
    if (!entry_of(host).has_gpus) continue;
    examining_.insert(host);
    entry_of(host).examination = Examination::asked;
    list_gpus(host);
  }
  if (examining_.empty()) context_.decide(event::GpusExamined{});
}

// Through the loop, so that the machine first hears of a link's end that has led here.
void HealthChecks::end_examination_of(HostId host) {
  if (examining_.erase(host) == 0 || !examining_.empty()) return;
  examined_.start({}, [this] { context_.decide(event::GpusExamined{}); });
}

void HealthChecks::explain(Explanation& explanation, const Failure& cause, const Roster& roster) {
  for (auto& [host, entry] : entries_) entry.last_fault.reset();
  std::vector<std::string> hints;
  for (const Roster::Host& member : roster.hosts) {
    const Entry& entry = entry_of(member.id);
    const HostSetup& setup = context_.setups[member.id];
    const std::string& name = roster.names[member.id];
    const bool is_blamed = cause.host == member.id;
    if (entry.examination == Examination::asked &&
        Clock::now() >= examination_began_ + kSilentDriver) {
      hints.push_back(fmt::format("the GPUs of {} do not answer, so their driver may hang", name));
    }
    if (entry.examination != Examination::answered) continue;
    const std::vector<Problem> known = listed_faults(setup.placement, setup.gpus, entry.before);
    const std::vector<Problem> faults = gpu_faults(member.id);
    std::vector<Problem> news = faults;
    std::erase_if(news, [&](const Problem& fault) {
      return std::ranges::count(known, fault.what, &Problem::what) > 0;
    });
    const std::optional<Problem> verdict = verdict_of(news);
    const link::Inventory& listed = entry.listing;
    if (news.size() == 1 && (listed.nvidia.fault || listed.amd.fault || listed.intel.fault) &&
        news.front().what == faults.front().what) {
      hints.push_back(fmt::format("on {}, {}", name, news.front().text()));
    } else if (verdict) {
      // All of the findings are evidence, and not only the worst.
      std::vector<std::string> evidence;
      for (const Problem& fault : news) {
        if (fault.severity != Problem::Severity::note) evidence.push_back(fault.what);
      }
      hints.push_back(fmt::format("{}: on {}, {}; {}",
                                  is_blamed ? "the likely cause is bad hardware, not your program"
                                            : "the real cause may be bad hardware",
                                  name, join(evidence, ", and "), verdict->fix));
    } else if (!news.empty()) {
      hints.push_back(fmt::format("the likely cause is the program, not the hardware: on {}, {}",
                                  name, news.front().what));
    } else if (is_blamed && !faults.empty()) {
      hints.push_back(fmt::format("{} was suspect before the attempt: {}", name, faults[0].what));
    } else if (is_blamed && quotes_cuda_error(explanation)) {
      explanation.others.push_back(fmt::format("the GPUs of {} show no hardware fault", name));
    }
  }
  explanation.hints.insert(explanation.hints.begin(), hints.begin(), hints.end());
}

// --- Before an attempt

void HealthChecks::check(HostId host) {
  Entry& entry = entry_of(host);
  if (entry.last_fault) {
    const std::string reason = first_line_of(*entry.last_fault);
    notify(host, "host_unfit",
           fmt::format("warning: {}: {}; checking it again for up to {:g} s",
                       context_.hosts.name(host), reason,
                       context_.connector.plan.host_timeout.value.count()),
           reason);
  }
  entry.is_checking = true;
  if (entry.is_listing) return;
  entry.has_gpus && !entry.is_fresh ? list_gpus(host) : judge(host);
}

// The user's command comes last, since it may need the GPUs' memory.
void HealthChecks::judge(HostId host) {
  Entry& entry = entry_of(host);
  const HostSetup& setup = context_.setups[host];
  entry.is_fresh = false;
  std::vector<Problem> faults = gpu_faults(host);
  if (makes_unfit(verdict_of(faults))) return conclude(host, verdict_of(faults));
  if (entry.may_hold_memory) {
    const std::vector<Problem> held =
        held_memory(setup.placement, entry.before, entry.listing, entry.survivors);
    entry.may_hold_memory = !held.empty();
    if (!held.empty() && awaits_memory(host, held.front())) return;
    faults.insert(faults.end(), held.begin(), held.end());
  }
  const std::optional<Problem> doubt = verdict_of(faults);
  const config::Plan& plan = context_.connector.plan;
  if (plan.health_check.value.empty()) return conclude(host, doubt);
  const auto take = [this, host, doubt](const Result<link::HealthCheckEnded>& result) {
    const std::optional<Problem> fault = health_check_fault(
        result.problem ? link::HealthCheckEnded{"could not run: " + result.problem->what}
                       : result.reply);
    conclude(host, fault ? fault : doubt);
  };
  entry.request = context_.hosts.ask(host, health_check_request(setup, plan), kNoDeadline, take);
}

bool HealthChecks::awaits_memory(HostId host, const Problem& held) {
  Entry& entry = entry_of(host);
  const Connector& connector = context_.connector;
  if (!entry.memory_awaited_until) {
    entry.memory_awaited_until = Clock::now() + connector.host_timeout;
    context_.console.say(fmt::format("{}: {}; waiting up to {:g} s", context_.hosts.name(host),
                                     held.what, connector.plan.host_timeout.value.count()));
  }
  if (Clock::now() >= *entry.memory_awaited_until) return false;
  entry.timer.start(kMemoryPollInterval, [this, host] { list_gpus(host); });
  return true;
}

// Other users get only the first line, since the rest is the output of this user's command.
void HealthChecks::conclude(HostId host, const std::optional<Problem>& finding) {
  Entry& entry = entry_of(host);
  entry.is_checking = false;
  entry.last_fault = makes_unfit(finding) ? finding : std::nullopt;
  if (entry.last_fault) {
    entry.is_doubted = true;
    context_.hosts.send(host, link::PublishExclusion{first_line_of(*finding)});
  }
  context_.decide(event::HostChecked{host, finding});
}

// --- Telling the users

void HealthChecks::notify(HostId host, const char* event, const std::string& notice,
                          const std::string& reason) {
  entry_of(host).is_doubted = true;
  if (std::exchange(entry_of(host).last_notice, notice) == notice) return;
  context_.record.log_event(event, {{"host", context_.hosts.name(host)}, {"message", reason}});
  context_.console.say(notice);
}

void HealthChecks::avoid_suspect(HostId host, const Problem& doubt) {
  context_.hosts.send(host, link::PublishExclusion{first_line_of(doubt)});
  notify(host, "host_left_out",
         fmt::format("warning: going on without {}: {}", context_.hosts.name(host), doubt.text()),
         doubt.text());
}

void HealthChecks::use_suspect(HostId host, const Problem& doubt) {
  context_.hosts.send(host, link::PublishExclusion{});
  notify(host, "host_suspect",
         fmt::format("warning: using {} for want of another host, though {}",
                     context_.hosts.name(host), doubt.text()),
         doubt.text());
}

void HealthChecks::clear_suspicion(HostId host) {
  if (!std::exchange(entry_of(host).is_doubted, false)) return;
  entry_of(host).last_notice.clear();
  context_.hosts.send(host, link::PublishExclusion{});
  context_.record.log_event("host_fit", {{"host", context_.hosts.name(host)}});
  context_.console.say(fmt::format("{} may take part again", context_.hosts.name(host)));
}

}  // namespace platoon::launcher
