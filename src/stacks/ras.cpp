#include "stacks/ras.hpp"

#include <poll.h>
#include <unistd.h>

#include <algorithm>

#include <nlohmann/json.hpp>

#include "base/event_loop.hpp"
#include "base/text.hpp"
#include "link/tcp.hpp"

namespace platoon::stacks {
namespace {

using Counts = std::vector<link::CollectiveCount>;

// Each line is answered by one. A version without JSON answers the last with an error.
constexpr const char* kGreeting = "CLIENT PROTOCOL 2\nTIMEOUT 1\nSET FORMAT json\n";
constexpr std::ptrdiff_t kGreetingLines = 3;
// RAS allows more than its TIMEOUT for the whole collection.
constexpr std::chrono::milliseconds kRasTimeout{2500};
constexpr std::size_t kMaxReplyBytes = std::size_t{64} << 20;

Counts counts_in_json(const nlohmann::json& status) {
  Counts counts;
  for (const auto& communicator : status.at("communicators")) {
    for (const auto& rank : communicator.at("ranks")) {
      link::CollectiveCount count{communicator.at("hash"), rank.at("host"), rank.at("pid")};
      count.group += communicator.value("secondary_hash", "");
      for (const auto& of_kind : rank.at("collective_counts"))
        count.count += of_kind.get<std::uint64_t>();
      counts.push_back(std::move(count));
    }
  }
  return counts;
}

// Empty if `line` lacks `lead`.
std::string word_after(const std::string& line, std::string_view lead) {
  const std::size_t at = line.find(lead);
  return at == std::string::npos ? "" : split(line.substr(at + lead.size()), ' ').front();
}

// Each mismatch has a heading, lines such as "6 ranks have launched up to operation 6649", and
// after some of those "Rank 2 -- GPU 2 managed by process 483074 on node 172.16.64.210".
Counts counts_in_text(const std::string& text) {
  Counts counts;
  std::string communicator;
  std::optional<link::CollectiveCount> tier;
  for (const std::string& line : nonblank_lines(text)) {
    if (line.starts_with('#')) communicator = line;
    if (line.starts_with("Communicator ranks have")) tier = {.group = communicator + line};
    if (line.starts_with('#') || line.find("different status") != std::string::npos) tier.reset();
    if (!tier) continue;
    if (line.find(" launched ") != std::string::npos) {
      tier->count = parse_number<std::uint64_t>(word_after(line, "up to operation ")).value_or(0);
      counts.push_back(*tier);
    }
    if (const auto pid = parse_number<int>(word_after(line, "managed by process "))) {
      counts.push_back({tier->group, word_after(line, " on node "), *pid, tier->count});
    }
  }
  return counts;
}

// Reads until `reply` has that many lines, or for -1 until it ends.
void read_lines(const Fd& socket, std::ptrdiff_t lines, Clock::time_point deadline,
                std::string& reply) {
  while (reply.size() < kMaxReplyBytes && (lines < 0 || std::ranges::count(reply, '\n') < lines)) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now()).count();
    pollfd watched{socket.get(), POLLIN, 0};
    if (left <= 0 || ::poll(&watched, 1, static_cast<int>(left)) <= 0) break;
    char buffer[16384];
    const ssize_t count = ::read(socket.get(), buffer, sizeof buffer);
    if (count <= 0) break;
    reply.append(buffer, count);
  }
}

std::string converse(int port, bool accepts_text) {
  const Fd socket = link::tcp::start_connecting("127.0.0.1", port);
  const Clock::time_point deadline = Clock::now() + kRasTimeout;
  std::string reply;
  if (write_all(socket.get(), kGreeting)) read_lines(socket, kGreetingLines, deadline, reply);
  const bool has_json = reply.ends_with("OK\n");
  if (reply.empty() || (!has_json && !accepts_text)) return "";
  // The text names more of the ranks that lag if it is verbose.
  write_all(socket.get(), has_json ? "STATUS\n" : "VERBOSE STATUS\n");
  read_lines(socket, -1, deadline, reply);
  return reply;
}

}  // namespace

Counts counts_in_ras_reply(const std::string& reply) {
  const std::size_t brace = reply.find("\n{");
  if (brace == std::string::npos) return counts_in_text(reply);
  try {
    return counts_in_json(nlohmann::json::parse(reply.substr(brace)));
  } catch (const nlohmann::json::exception&) {
    return {};
  }
}

Counts ask_ras(int port, bool accepts_text) {
  try {
    return counts_in_ras_reply(converse(port, accepts_text));
  } catch (const std::system_error&) {
    return {};
  }
}

}  // namespace platoon::stacks
