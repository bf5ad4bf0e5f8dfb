#include "launcher/job/monitor/stack_query.hpp"

#include <algorithm>
#include <set>

#include "launcher/installation.hpp"

namespace platoon::launcher {
namespace {

// Heartbeats wait behind a piece, even on a slow link.
constexpr std::size_t kReaderPieceBytes = 64 << 10;
constexpr std::size_t kLargestReader = std::size_t{256} << 20;
// A little longer than an agent waits for a reader that is stuck.
constexpr std::chrono::milliseconds kReplyOvertime{1500};

}  // namespace

struct StackQuery::Gathering {
  explicit Gathering(EventLoop& loop) : timer(loop) {}

  link::ReadStacks request;
  std::vector<int> ranks;
  int attempt = 0;
  Results<link::StacksRead> results;  // a host that has not replied has the problem of that
  std::map<HostId, PendingRequest> awaited;
  Timer timer;
  Callback finish;
};

PendingRequest StackQuery::read(const link::ReadStacks& request, OnDone on_done) {
  const auto gathering = std::make_shared<Gathering>(loop_);
  gathering->request = request;
  // Agents know the workers by their ProcessId.
  for (int& rank : gathering->request.ranks) rank -= roster_.first_rank();
  gathering->attempt = roster_.attempt;
  gathering->finish = [this, self = gathering.get(), on_done = std::move(on_done)] {
    self->awaited.clear();
    on_done(readings_of(*self));
  };
  std::set<HostId> busy;
  for (const Roster::Process& process : roster_.processes) {
    const std::optional<int> rank = process.rank();
    if (!rank || (!request.ranks.empty() && std::ranges::count(request.ranks, *rank) == 0))
      continue;
    gathering->ranks.push_back(*rank);
    if (!process.status) busy.insert(process.host);
  }
  for (const HostId host : busy) ask(gathering, host, /*may_deliver=*/true);
  const Clock::duration timeout = std::chrono::milliseconds(request.timeout_ms) + kReplyOvertime;
  gathering->timer.start(busy.empty() ? Clock::duration() : timeout, gathering->finish);
  return gathering;
}

void StackQuery::ask(const std::shared_ptr<Gathering>& gathering, HostId host, bool may_deliver) {
  const auto take = [weak = std::weak_ptr(gathering), host](Result<link::StacksRead> result) {
    const std::shared_ptr<Gathering> all = weak.lock();
    if (!all || all->awaited.erase(host) == 0) return;
    all->results[host] = std::move(result);
    if (all->awaited.empty()) all->timer.start({}, all->finish);
  };
  const auto on_result = [=, this,
                          weak = std::weak_ptr(gathering)](Result<link::StacksRead> result) {
    if (!result.reply.lacks_readers || !may_deliver) return take(std::move(result));
    weak.lock()->results[host].problem = {Problem::Code::agent_failed,
                                          "the stack readers are still being sent to its host",
                                          "try again"};
    deliver(host, [=, this](const std::optional<Problem>& problem) {
      const std::shared_ptr<Gathering> all = weak.lock();
      if (problem) return take({problem, {}});
      if (all && all->awaited.contains(host)) ask(all, host, /*may_deliver=*/false);
    });
  };
  if (may_deliver)
    gathering->results[host].problem = {Problem::Code::no_answer, "its host does not answer"};
  gathering->awaited[host] = hosts_.ask(host, gathering->request, kNoDeadline, on_result);
}

void StackQuery::deliver(HostId host, OnDelivered on_delivered) {
  Delivery& delivery = deliveries_[host];
  delivery.waiting.push_back(std::move(on_delivered));
  if (delivery.waiting.size() > 1) return;
  const std::string& machine = hosts_[host].machine();
  const std::string path = helper_path(link::kStackReader, machine);
  Readers& readers = readers_[machine];
  if (readers.stacks.empty()) {
    readers = {read_file_or_empty(helper_path(link::kPythonReader, machine), kLargestReader),
               read_file_or_empty(path, kLargestReader)};
  }
  if (!readers.stacks.empty()) return send_piece(host, !readers.python.empty(), 0);
  end_delivery(
      host, Problem{Problem::Code::launcher_failed, path + " is missing", "install Platoon again"});
}

void StackQuery::send_piece(HostId host, bool is_python_reader, std::size_t offset) {
  const Readers& readers = readers_[hosts_[host].machine()];
  const std::string& program = is_python_reader ? readers.python : readers.stacks;
  const std::size_t next = offset + kReaderPieceBytes;
  const bool is_last = next >= program.size();
  deliveries_[host].piece =
      hosts_.ask(host,
                 link::StoreReader{is_python_reader, offset,
                                   program.substr(offset, kReaderPieceBytes), is_last},
                 kNoDeadline, [=, this](const Result<link::ReaderStored>& result) {
                   if (result.problem || (is_last && !is_python_reader))
                     return end_delivery(host, result.problem);
                   is_last ? send_piece(host, false, 0) : send_piece(host, is_python_reader, next);
                 });
}

void StackQuery::end_delivery(HostId host, const std::optional<Problem>& problem) {
  const auto delivery = deliveries_.extract(host);
  if (deliveries_.empty()) readers_.clear();
  for (const OnDelivered& waiter : delivery.mapped().waiting) waiter(problem);
}

StackReadings StackQuery::readings_of(const Gathering& gathering) const {
  StackReadings readings{std::vector<JobStacks>(1)};
  // A restart has renewed the roster.
  if (gathering.attempt != roster_.attempt || roster_.processes.empty()) return readings;
  std::size_t rounds = 1;
  for (const auto& [host, result] : gathering.results) {
    rounds = std::max(rounds, result.reply.rounds.size());
    readings.cpu_time = std::max(readings.cpu_time, std::chrono::milliseconds(result.reply.cpu_ms));
  }
  std::map<std::string, std::string> addresses;
  for (const Roster::Host& host : roster_.hosts) addresses[host.address] = roster_.names[host.id];
  readings.rounds.resize(rounds);
  for (std::size_t round = 0; round < rounds; ++round) {
    JobStacks& job = readings.rounds[round];
    job.is_partial = roster_.part.is_partial();
    // The rounds of a host that has managed fewer are spread over all.
    const auto round_of = [&](HostId host) -> const link::StacksRead::Round* {
      const auto found = gathering.results.find(host);
      if (found == gathering.results.end() || found->second.reply.rounds.empty()) return nullptr;
      const auto& own = found->second.reply.rounds;
      return &own[round * own.size() / rounds];
    };
    for (const int rank : gathering.ranks) {
      const Roster::Process& worker = roster_.worker(rank);
      RankStacks& stacks = job.ranks[rank] = {roster_.names[worker.host]};
      const link::StacksRead::Round* read = round_of(worker.host);
      if (worker.status) {
        stacks.ending = worker.status->describe();
      } else if (read != nullptr && read->workers.contains(number_of(worker.id))) {
        stacks.processes = read->workers.at(number_of(worker.id));
        stacks.position = position_of(stacks.processes);
      } else if (const std::optional<Problem>& problem =
                     gathering.results.at(worker.host).problem) {
        stacks.position.condition = problem->text();
        stacks.is_unreachable = problem->code == Problem::Code::no_answer;
      }
    }
    std::map<std::string, std::vector<link::CollectiveCount>> counts;
    for (const auto& [host, result] : gathering.results) {
      if (const auto* read = round_of(host)) counts[roster_.names[host]] = read->counts;
    }
    job.settle_gpu_waits();
    job.take_counts(counts, addresses);
  }
  return readings;
}

}  // namespace platoon::launcher
