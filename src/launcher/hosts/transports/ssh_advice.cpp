#include "launcher/hosts/transports/ssh_advice.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

using Cause = TransportEnd::Cause;

// The first that matches counts: behind a jump host, every failure ends as a shed login does.
constexpr std::pair<const char*, Cause> kCauses[] = {
    {"Permission denied", Cause::lasting},
    {"Access denied", Cause::lasting},  // by PAM, as on a node where the user has no job
    {"account has expired", Cause::lasting},
    {"Host key verification failed", Cause::lasting},
    {"Too many authentication failures", Cause::lasting},
    {"Could not resolve hostname", Cause::unknown_name},
    {"cannot find the address of", Cause::unknown_name},
    {"Name or service not known", Cause::unknown_name},
    {"failure in name resolution", Cause::unknown_name},
    {"Connection refused", Cause::refused},
    {"No route to host", Cause::refused},
    {"Connection timed out", Cause::refused},
    // kubectl's words for a pod that is pending, and for one whose image is still on its way.
    {"does not have a host assigned", Cause::starting},
    {"container not found", Cause::starting},
    {"Session open refused by peer", Cause::shed},
    {"open failed", Cause::lasting},
    {"connect to host", Cause::lasting},
    {"not found", Cause::lasting},
    {"_exchange_identification", Cause::shed},
    {"Connection reset by", Cause::shed},
    {"Connection closed by", Cause::shed},
};

Cause cause_of(const std::string& errors) {
  const auto* found = std::find_if(std::begin(kCauses), std::end(kCauses), [&](const auto& entry) {
    return errors.find(entry.first) != std::string::npos;
  });
  return found == std::end(kCauses) ? Cause::lasting : found->second;
}

// What ssh adds when its jump host or proxy command has failed, after their own reason.
bool is_aftermath(std::string_view line) {
  return line.ends_with("UNKNOWN port 65535") || line == "stdio forwarding failed" ||
         line.starts_with("kex_exchange_identification");
}

std::string ssh_reason(const ExitStatus& status, const std::string& errors,
                       const std::string& login) {
  const auto mentions = [&](const char* words) { return errors.find(words) != std::string::npos; };
  if (status.signal != 0) return "ssh " + status.describe();
  if (status.code != kSshFailed) {
    std::string said = last_lines(errors, 3);
    if (!said.empty()) return said;
    return fmt::format("the SSH session {}; check that `ssh {} true` works", status.describe(),
                       login);
  }
  if (mentions("REVOKED HOST KEY") || mentions("revoked by file")) {
    return "its host key has been revoked; ask the host's administrator for the new one";
  }
  if (mentions("IDENTIFICATION HAS CHANGED")) {
    return fmt::format(
        "its host key has changed, so it may be an impostor; if it was reinstalled, `ssh {}` "
        "shows how to remove the old key",
        login);
  }
  if (mentions("Host key verification failed")) {
    return fmt::format("its host key is not known; run `ssh {}` once to check and accept it",
                       login);
  }
  const std::string said = last_lines(errors, 2);
  if (mentions("Permission denied")) {
    return fmt::format("{}\nset up a login that asks nothing: `ssh-copy-id {}`, or `ssh-add`", said,
                       login);
  }
  return fmt::format("{}\ncheck that `ssh {}` works",
                     said.empty() ? "the SSH connection was lost" : said, login);
}

}  // namespace

std::string last_lines(const std::string& text, std::size_t count) {
  std::vector<std::string> lines = nonblank_lines(text);
  while (lines.size() > 1 && is_aftermath(lines.back())) lines.pop_back();
  if (lines.size() > count) lines.erase(lines.begin(), lines.end() - static_cast<long>(count));
  return join(lines, "\n");
}

TransportEnd explain_ssh_end(const ExitStatus& status, const std::string& errors,
                             const std::string& login) {
  return {ssh_reason(status, errors, login),
          status.code == kSshFailed ? cause_of(errors) : Cause::lasting};
}

TransportEnd explain_command_end(const ExitStatus& status, const std::string& errors,
                                 const std::string& command) {
  const std::string said = last_lines(errors, 3);
  return {fmt::format("{}\ncheck that `{} cat` works and passes its input on",
                      said.empty() ? "the command of --rsh " + status.describe() : said, command),
          cause_of(errors)};
}

}  // namespace platoon::launcher
