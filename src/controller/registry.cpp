#include "controller/registry.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <platoon/detail.hpp>

#include "base/wire.hpp"

namespace platoon::controller {
namespace {

template <class Body>
constexpr bool kIsFromUserController =
    detail::OneOf<Body, NextAsk, Respond, GiveUp, OpenBatches, SendBatch, CloseBatches>;

}  // namespace

Registry::Registry(std::string job_id, int attempt, std::vector<JobHost> hosts, UserController user)
    : job_id_(std::move(job_id)),
      attempt_(attempt),
      hosts_(std::move(hosts)),
      user_(std::move(user)) {
  for (const JobHost& host : hosts_) first_ranks_.push_back(first_ranks_.back() + host.workers);
  joins_.resize(size());
  if (user_.exists) return;
  const std::string reason =
      "this job has no controller of yours; write EXPERIMENT_controller.py, or give --controller";
  asks_.close(reason);
  batches_.fail(reason);
}

Answers Registry::handle(const std::string& peer, std::string_view request, Payload payload) {
  ControllerRequest asked;
  try {
    if (wire::Reader(request).next<std::uint32_t>() != kVersion) {
      return refuse(peer, "the program's libplatoon and the launcher are of different versions");
    }
    asked = wire::decode<ControllerRequest>(request);
  } catch (const wire::Malformed& error) {
    return refuse(peer, error.what());
  }
  if (asked.job_id != job_id_) return refuse(peer, "this controller serves another job");
  if (asked.attempt != attempt_) return refuse(peer, "this worker's attempt is over");
  const bool is_user_controller = asked.host == kUserController && user_.exists;
  if (!is_user_controller &&
      (asked.host < 0 || asked.host >= std::ssize(hosts_) || asked.local_rank < 0 ||
       asked.local_rank >= hosts_[asked.host].workers)) {
    return refuse(peer, "the job has no such worker");
  }
  const Requester caller{
      peer, is_user_controller ? kUserController : first_ranks_[asked.host] + asked.local_rank,
      std::move(payload)};
  return std::visit(
      [&]<class Body>(const Body& body) {
        if (!detail::OneOf<Body, Join, Withdraw> &&
            kIsFromUserController<Body> != is_user_controller) {
          return refuse(peer, is_user_controller ? "only a worker may ask for this"
                                                 : "only the job's controller may ask for this");
        }
        return this->serve(caller, body);
      },
      asked.body);
}

Answers Registry::serve(const Requester& caller, const Join&) {
  if (caller.rank == kUserController) {
    return {{caller.peer, Welcome{kUserController, 0, hosts_, user_.devices}}};
  }
  return {{caller.peer, Welcome{caller.rank, joins_[caller.rank]++, hosts_}}};
}

Answers Registry::serve(const Requester& caller, const Greet&) {
  return {{caller.peer, Welcome{caller.rank, joins_[caller.rank], hosts_}}};
}

Answers Registry::serve(const Requester& caller, const Put& put) {
  if (!store_.emplace(put.key, put.value).second) {
    return refuse(caller.peer, fmt::format("the key '{}' has already been written", put.key));
  }
  Answers answers{{caller.peer, Done{}}};
  while (auto reader = pending_gets_.extract(put.key)) {
    answers.push_back({std::move(reader.mapped().peer), Done{put.value}});
  }
  return answers;
}

Answers Registry::serve(const Requester& caller, const Get& get) {
  if (const auto found = store_.find(get.key); found != store_.end()) {
    return {{caller.peer, Done{found->second}}};
  }
  if (ended_.contains(get.writer)) return {{caller.peer, ended_early(get.writer)}};
  pending_gets_.emplace(get.key, PendingGet{caller.peer, get.writer});
  return {};
}

Answers Registry::serve(const Requester& caller, const Barrier& barrier) {
  if (!ended_.empty()) return {{caller.peer, ended_early(*ended_.begin())}};
  Arrivals& arrivals = barriers_[barrier.name];
  if (!arrivals.emplace(caller.rank, caller.peer).second) {
    return refuse(caller.peer, fmt::format("rank {} already waits at the barrier '{}'", caller.rank,
                                           barrier.name));
  }
  if (std::ssize(arrivals) < size()) return {};
  Answers answers;
  for (auto& [rank, peer] : arrivals) answers.push_back({std::move(peer), Done{}});
  barriers_.erase(barrier.name);
  return answers;
}

Answers Registry::serve(const Requester& caller, const Withdraw&) {
  const std::string& peer = caller.peer;
  std::size_t found = asks_.withdraw(peer) + batches_.withdraw(peer);
  found +=
      std::erase_if(pending_gets_, [&](const auto& entry) { return entry.second.peer == peer; });
  for (auto& [name, arrivals] : barriers_) {
    found += std::erase_if(arrivals, [&](const auto& entry) { return entry.second == peer; });
  }
  for (auto& [key, copy] : central_) found += copy.withdraw(peer);
  if (found == 0) return {};
  return {{peer, Withdrawn{}}};
}

Answers Registry::serve(const Requester& caller, const GiveUp&) {
  if (user_.on_failure) user_.on_failure();
  return {{caller.peer, Done{}}};
}

Answers Registry::serve(const Requester& caller, const OpenBatches& open) {
  if (user_.watch_sender) user_.watch_sender(open.pid);
  return batches_.open(caller, open);
}

Answers Registry::serve(const Requester& caller, const SendBatch& batch) {
  if (user_.watch_sender) user_.watch_sender(batch.pid);
  return batches_.send(caller, batch);
}

Answers Registry::serve(const Requester& caller, const Central& central) {
  return central_[central.key].serve(caller, central);
}

Answers Registry::user_controller_ended() {
  Answers answers = asks_.close("the controller has ended without answering; it must call serve");
  return answers += batches_.controller_ended();
}

Answers Registry::undelivered(const Answer& answer) {
  const auto* batch = std::get_if<Batch>(&answer.reply);
  return batch != nullptr ? batches_.put_back(*batch, answer.payload) : Answers{};
}

Answers Registry::rank_ended(int rank, bool succeeded) {
  ended_.insert(rank);
  all_succeeded_ &= succeeded;
  batches_.rank_ended(rank);
  Answers answers;
  for (auto& [key, copy] : central_) answers += copy.rank_ended(rank, describe(rank));
  if (std::ssize(ended_) == size()) {
    answers += asks_.workers_ended(all_succeeded_);
    answers += batches_.workers_ended();
  }
  std::erase_if(pending_gets_, [&](const auto& entry) {
    if (entry.second.writer != rank) return false;
    answers.push_back({entry.second.peer, ended_early(rank)});
    return true;
  });
  for (const auto& [name, arrivals] : std::exchange(barriers_, {})) {
    for (const auto& arrival : arrivals) answers.push_back({arrival.second, ended_early(rank)});
  }
  return answers;
}

std::string Registry::describe(int rank) const {
  const auto next_host = std::upper_bound(first_ranks_.begin(), first_ranks_.end(), rank);
  return fmt::format("rank {} on {}", rank, hosts_[next_host - first_ranks_.begin() - 1].name);
}

Refused Registry::ended_early(int rank) const {
  return {describe(rank) + " ended while others were waiting for it"};
}

}  // namespace platoon::controller
