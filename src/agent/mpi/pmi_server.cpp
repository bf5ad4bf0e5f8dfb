#include "agent/mpi/pmi_server.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/text.hpp"

namespace platoon::agent {
namespace {

// The limits of MPICH's own launcher.
constexpr std::size_t kMaxKeyBytes = 64;
constexpr std::size_t kMaxValueBytes = 1024;
constexpr std::size_t kMaxLineBytes = 4096;
// A client cuts values to what fits its line of 1,024 bytes beside the longest names.
constexpr std::size_t kMaxMappingBytes = 640;

constexpr const char* kNotPmi = "wrote something other than PMI-1 to its descriptor PMI_FD";

// Two hosts of 2 ranks and then one of 4 are "(vector,(0,2,2),(2,1,4))".
std::string process_mapping(const std::vector<link::MpiLayout::Host>& hosts) {
  std::string mapping = "(vector";
  for (std::size_t first = 0, end = 0; first < hosts.size(); first = end) {
    while (end < hosts.size() && hosts[end].workers == hosts[first].workers) ++end;
    mapping += ",(" + std::to_string(first) + "," + std::to_string(end - first) + "," +
               std::to_string(hosts[first].workers) + ")";
  }
  return mapping + ")";
}

std::pair<std::string, std::string> cut_at(const std::string& text, char separator) {
  const std::size_t at = std::min(text.find(separator), text.size());
  return {text.substr(0, at), text.substr(std::min(at + 1, text.size()))};
}

}  // namespace

PmiServer::PmiServer(EventLoop& loop, const link::MpiLayout& layout, OnReport report)
    : loop_(loop),
      report_(std::move(report)),
      world_(layout.world),
      local_size_(layout.hosts.at(layout.here).workers) {
  for (const link::MpiLayout::Host& host : layout.hosts) world_size_ += host.workers;
  // Without the mapping, the ranks find their neighbours by comparing host names.
  std::string mapping = process_mapping(layout.hosts);
  if (mapping.size() <= kMaxMappingBytes) store_["PMI_process_mapping"] = std::move(mapping);
}

Fd PmiServer::connect(int rank) {
  auto [near, far] = make_socket_pair();
  clients_.try_emplace(rank, loop_, std::move(near));
  watch(rank);
  return std::move(far);
}

void PmiServer::watch(int rank) {
  clients_.at(rank).socket.when_readable([this, rank] {
    drain(rank);
    if (clients_.contains(rank)) watch(rank);
  });
}

// One read is enough: a rank has at most one request under way.
void PmiServer::drain(int rank) {
  if (!clients_.contains(rank)) return;
  RankSocket& client = clients_.at(rank);
  char buffer[kMaxLineBytes];
  const ssize_t count = ::read(client.socket.get(), buffer, sizeof buffer);
  if (count < 0 && may_retry()) return;
  if (count <= 0) {
    clients_.erase(rank);
    return;
  }
  if (client.has_aborted) return;
  std::vector<std::string> lines = split(client.unread.append(buffer, count), '\n');
  client.unread = lines.back();
  if (lines.back().size() > kMaxLineBytes) {
    return end_job({rank, 1, kNotPmi});
  }
  lines.pop_back();
  for (const std::string& line : lines) {
    if (!client.has_aborted) answer(rank, line);
  }
}

void PmiServer::answer(int rank, std::string_view line) {
  KeyValues request;
  for (const std::string& word : split(line, ' ')) request.insert(cut_at(word, '='));
  const std::string& command = request["cmd"];
  if (command == "init") {
    if (request["pmi_version"] != "1") {
      return end_job({rank, 1,
                      "asked for a version of PMI other than 1; set its MPI to use PMI-1, as with "
                      "-e MPIR_CVAR_PMI_VERSION=1"});
    }
    report_({link::MpiStarted{rank}});
    // Subversion 2 would have MPICH 5 ask for barriers of groups.
    send(rank, "response_to_init rc=0 pmi_version=1 pmi_subversion=1");
  } else if (command == "get_maxes") {
    send(rank, "maxes rc=0 kvsname_max=256 keylen_max=" + std::to_string(kMaxKeyBytes) +
                   " vallen_max=" + std::to_string(kMaxValueBytes));
  } else if (command == "get_appnum") {
    send(rank, "appnum rc=0 appnum=0");
  } else if (command == "get_my_kvsname") {
    send(rank, "my_kvsname rc=0 kvsname=" + world_);
  } else if (command == "get_universe_size") {
    send(rank, "universe_size rc=0 size=" + std::to_string(world_size_));
  } else if (command == "put") {
    send(rank, "put_result " + put(request));
  } else if (command == "get") {
    send(rank, "get_result " + get(request));
  } else if (command == "barrier_in") {
    enter_barrier(rank);
  } else if (command == "finalize") {
    report_({link::MpiFinalized{rank}});
    send(rank, "finalize_ack rc=0");
  } else if (command == "abort") {
    end_job(link::MpiAborted::by_call(rank, parse_number<int>(request["exitcode"]).value_or(1)));
  } else if (command == "publish_name" || command == "unpublish_name" || command == "lookup_name") {
    send(rank, cut_at(command, '_').first + "_result rc=1 msg=not_supported_by_Platoon");
  } else if (request["mcmd"] == "spawn") {
    end_job(link::MpiAborted::by_spawn(rank));
  } else {
    end_job({rank, 1, kNotPmi});
  }
}

std::string PmiServer::put(KeyValues& request) {
  const std::string& key = request["key"];
  const std::string& value = request["value"];
  const std::string line = key + " " + value + "\n";
  if (key.empty() || key.size() > kMaxKeyBytes || value.size() > kMaxValueBytes ||
      share_.size() + line.size() > link::kMaxFenceShare) {
    return "rc=1 msg=too_large";
  }
  store_[key] = value;
  share_ += line;
  return "rc=0";
}

std::string PmiServer::get(KeyValues& request) const {
  const auto found = store_.find(request["key"]);
  return found == store_.end() ? "rc=1 msg=no_such_key" : "rc=0 value=" + found->second;
}

void PmiServer::enter_barrier(int rank) {
  if (std::exchange(clients_.at(rank).is_in_barrier, true) || ++in_barrier_ < local_size_) return;
  report_({link::Fence{std::string(kFenceKey), {}, std::exchange(share_, {})}});
}

void PmiServer::receive(const link::Fenced& fenced) {
  for (const std::string& line : split(fenced.shares, '\n')) {
    auto [key, value] = cut_at(line, ' ');
    if (!key.empty()) store_[key] = std::move(value);
  }
  if (!fenced.is_last) return;
  in_barrier_ = 0;
  for (auto& [rank, client] : clients_) {
    if (std::exchange(client.is_in_barrier, false)) send(rank, "barrier_out rc=0");
  }
}

// A socket has room for many replies, so only a rank that reads none can lose one.
void PmiServer::send(int rank, const std::string& words) {
  const std::string line = "cmd=" + words + "\n";
  ::send(clients_.at(rank).socket.get(), line.data(), line.size(), MSG_NOSIGNAL);
}

// The socket stays open, so the rank waits until it is stopped. If it were closed, MPICH 4 would
// run on.
void PmiServer::end_job(const link::MpiAborted& aborted) {
  report_({aborted});
  clients_.at(aborted.rank).has_aborted = true;
}

}  // namespace platoon::agent
