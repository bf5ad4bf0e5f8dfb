#include "agent/claims/claim_names.hpp"

#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <map>

#include "agent/gpus/hardware.hpp"
#include "base/text.hpp"
#include "link/local_socket.hpp"

namespace platoon::agent {
namespace {

using NameParts = std::vector<std::string>;

constexpr std::string_view kClaimPrefix = "platoon-g1/";
// Far more than a host's GPUs and users need. It bounds the work that a runaway program can cause.
constexpr std::size_t kMaxClaimNames = 20000;

std::string to_hex(std::int64_t number) {
  char digits[20];
  return {digits, std::to_chars(digits, std::end(digits), number, 16).ptr};
}

std::int64_t from_hex(const std::string& digits) {
  std::int64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number, 16);
  return number;
}

// A job's name comes last, since the socket's name may be too short for all of it.
std::string claim_name(const NameParts& parts) {
  std::string name = std::string(kClaimPrefix) + join(parts, "/");
  std::size_t length = std::min(name.size(), link::local_socket::kMaxNameBytes);
  const auto continues_character = [&](std::size_t at) { return (name[at] & 0xC0) == 0x80; };
  while (length < name.size() && continues_character(length)) --length;
  name.resize(length);
  return name;
}

bool has_letter(const std::string& name, std::string_view letters) {
  return letters.find(name[kClaimPrefix.size()]) != std::string_view::npos;
}

class ClaimReader {
 public:
  void read(const NameParts& parts) {
    const auto is = [&](const char* letter, std::size_t size) {
      return parts.size() == size && parts[0] == letter;
    };
    const auto number = [&](std::size_t at) { return static_cast<int>(from_hex(parts[at])); };
    const auto gpu = [&](std::size_t at) { return static_cast<link::GpuKey>(from_hex(parts[at])); };
    if (is("l", 2)) {
      locked_.insert(gpu(1));
    } else if (is("k", 4)) {
      kept_[parts[2]].insert(gpu(3));
    } else if (is("w", 10)) {
      waiters_.insert(
          {parts[3], {who(parts), {number(5), from_hex(parts[6])}, number(7), number(8)}});
    } else if (is("h", 8)) {
      const std::int64_t since = from_hex(parts[5]);
      link::Holder& holder = holders_.insert({parts[3], {who(parts), since}}).first->second;
      holder.since_ms = std::min(holder.since_ms, since);
      held_[parts[3]].insert(gpu(6));
    }
  }

  link::Claims finish() {
    link::Claims claims;
    for (auto& [job, holder] : holders_) {
      holder.gpus.assign(held_[job].begin(), held_[job].end());
      for (const link::GpuKey gpu : holder.gpus) locked_.erase(gpu);
      claims.holders.push_back(std::move(holder));
    }
    if (!locked_.empty()) claims.holders.push_back({.gpus = {locked_.begin(), locked_.end()}});
    for (auto& [job, waiter] : waiters_) {
      waiter.wanted.assign(kept_[job].begin(), kept_[job].end());
      claims.waiters.push_back(std::move(waiter));
    }
    std::ranges::stable_sort(claims.waiters, {}, [](const link::Waiter& waiter) {
      return std::tuple(waiter.precedence.held, waiter.precedence.turn_ms, waiter.who.queued_ms);
    });
    return claims;
  }

 private:
  link::Claimant who(const NameParts& parts) {
    const auto id = static_cast<uid_t>(from_hex(parts[2]));
    const auto [user, is_new] = users_.try_emplace(id);
    if (is_new) user->second = user_name_of(id);
    return {parts[3], parts.back(), from_hex(parts[4]), user->second, id == ::geteuid()};
  }

  std::set<link::GpuKey> locked_;
  // These four are by job.
  std::map<std::string, link::Holder> holders_;
  std::map<std::string, link::Waiter> waiters_;
  std::map<std::string, std::set<link::GpuKey>> held_;
  std::map<std::string, std::set<link::GpuKey>> kept_;
  std::map<uid_t, std::string> users_;
};

}  // namespace

std::string lock_name(link::GpuKey gpu) { return claim_name({"l", to_hex(gpu)}); }
std::string subscriber_name(const std::string& nonce) { return claim_name({"n", nonce}); }

ClaimNames names_of(const link::Holder& holder, const std::string& nonce) {
  const link::Claimant& who = holder.who;
  ClaimNames names;
  for (const link::GpuKey gpu : holder.gpus) {
    names.insert(claim_name({"h", nonce, to_hex(::geteuid()), who.job, to_hex(who.queued_ms),
                             to_hex(holder.since_ms), to_hex(gpu), who.name}));
  }
  return names;
}

ClaimNames names_of(const link::Waiter& waiter, const std::string& nonce) {
  const link::Claimant& who = waiter.who;
  ClaimNames names{claim_name({"w", nonce, to_hex(::geteuid()), who.job, to_hex(who.queued_ms),
                               to_hex(waiter.precedence.held), to_hex(waiter.precedence.turn_ms),
                               to_hex(waiter.size), to_hex(waiter.runs), who.name})};
  for (const link::GpuKey gpu : waiter.wanted) {
    names.insert(claim_name({"k", nonce, who.job, to_hex(gpu)}));
  }
  return names;
}

bool is_subscriber(const std::string& name) { return has_letter(name, "n"); }
bool is_obstacle(const std::string& name) { return has_letter(name, "lhw"); }

ClaimNames list_claim_names() {
  ClaimNames names;
  for (const std::string& rest : link::local_socket::listeners_after(kClaimPrefix)) {
    if (names.size() < kMaxClaimNames) names.insert(std::string(kClaimPrefix) + rest);
  }
  return names;
}

link::Claims read_claims(const ClaimNames& names) {
  ClaimReader reader;
  for (const std::string& name : names) reader.read(split(name.substr(kClaimPrefix.size()), '/'));
  return reader.finish();
}

}  // namespace platoon::agent
