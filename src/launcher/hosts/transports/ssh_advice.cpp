#include "launcher/hosts/transports/ssh_advice.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

using Code = Problem::Code;

constexpr std::size_t kRefusals = 5;  // the first of kCauses
// The first match counts. The last entries must stay last: behind a jump host, ssh prints them
// after every failure.
constexpr std::pair<const char*, Code> kCauses[] = {
    {"Permission denied", Code::login_failed},
    {"Access denied", Code::login_failed},  // by PAM, as on a node where the user has no job
    {"account has expired", Code::login_failed},
    {"Host key verification failed", Code::login_failed},
    {"Too many authentication failures", Code::login_failed},
    {"Could not resolve hostname", Code::name_unknown},
    {"cannot find the address of", Code::name_unknown},
    {"Name or service not known", Code::name_unknown},
    {"failure in name resolution", Code::name_unknown},
    {"Connection refused", Code::connection_refused},
    {"No route to host", Code::connection_refused},
    {"Connection timed out", Code::connection_refused},
    // kubectl's words for a pod that is pending, and for one whose image is still on its way.
    {"does not have a host assigned", Code::host_starting},
    {"container not found", Code::host_starting},
    {"Session open refused by peer", Code::login_shed},
    {"open failed", Code::login_failed},
    {"connect to host", Code::login_failed},
    {"not found", Code::login_failed},
    {"_exchange_identification", Code::login_shed},
    {"Connection reset by", Code::login_shed},
    {"Connection closed by", Code::login_shed},
};

Code cause_of(const std::string& errors) {
  const auto* found = std::find_if(std::begin(kCauses), std::end(kCauses), [&](const auto& entry) {
    return errors.find(entry.first) != std::string::npos;
  });
  return found == std::end(kCauses) ? Code::login_failed : found->second;
}

Problem noting_refusal(Problem problem, const std::string& errors) {
  problem.is_refusal = std::any_of(kCauses, kCauses + kRefusals, [&](const auto& entry) {
    return errors.find(entry.first) != std::string::npos;
  });
  return problem;
}

// What ssh adds when its jump host or proxy command has failed, after their own reason.
bool is_aftermath(std::string_view line) {
  return line.ends_with("UNKNOWN port 65535") || line == "stdio forwarding failed" ||
         line.starts_with("kex_exchange_identification");
}

// What ssh says of a session that works, at the level of logging that Platoon asks for.
bool is_routine(std::string_view line) {
  constexpr std::string_view kStarts[] = {"OpenSSH_", "Authenticated ",
                                          "Transferred: ", "Bytes per second: "};
  return std::ranges::any_of(kStarts, [&](auto start) { return line.starts_with(start); });
}

}  // namespace

std::string last_lines(const std::string& text, std::size_t count) {
  std::vector<std::string> lines = nonblank_lines(text);
  std::erase_if(lines, is_routine);
  while (lines.size() > 1 && is_aftermath(lines.back())) lines.pop_back();
  if (lines.size() > count) lines.erase(lines.begin(), lines.end() - static_cast<long>(count));
  return join(lines, "\n");
}

namespace {

Problem describe_ssh_end(const ExitStatus& status, const std::string& errors,
                         const std::string& login) {
  const auto mentions = [&](const char* words) { return errors.find(words) != std::string::npos; };
  if (status.signal != 0) return {Code::link_lost, "ssh " + status.describe()};
  if (status.code != kSshFailed) {
    const std::string said = last_lines(errors, 3);
    return Problem::quoting(
        Code::session_ended, said.empty() ? "the SSH session " + status.describe() : said,
        fmt::format("check that `ssh {} true` works; {}", login, kLoginScriptFix));
  }
  Code code = cause_of(errors);
  // A server that hangs up after its banner has refused the user, and would count each new try.
  if (code == Code::login_shed && !mentions("_exchange_identification") &&
      !mentions("Session open refused")) {
    code = Code::login_failed;
  }
  if (mentions("REVOKED HOST KEY") || mentions("revoked by file")) {
    return {code, "its host key has been revoked", "ask the host's administrator for the new one"};
  }
  if (mentions("IDENTIFICATION HAS CHANGED")) {
    return {code, "its host key has changed, so it may be an impostor",
            fmt::format("if it was reinstalled, `ssh {}` shows how to remove the old key", login)};
  }
  if (mentions("Host key verification failed")) {
    return {code, "its host key is not known",
            fmt::format("run `ssh {}` once to check and accept it", login)};
  }
  const std::string said = last_lines(errors, 2);
  if (mentions("Permission denied")) {
    return Problem::quoting(
        code, said,
        fmt::format("set up a login that asks nothing: `ssh-copy-id {}`, or `ssh-add`", login));
  }
  return Problem::quoting(code, said.empty() ? "the SSH connection was lost" : said,
                          fmt::format("check that `ssh {}` works", login));
}

}  // namespace

Problem explain_ssh_end(const ExitStatus& status, const std::string& errors,
                        const std::string& login) {
  return noting_refusal(describe_ssh_end(status, errors, login), errors);
}

Problem explain_command_end(const ExitStatus& status, const std::string& errors,
                            const std::string& command) {
  const std::string said = last_lines(errors, 3);
  const Code cause = cause_of(errors);
  const bool has_logged_in =
      cause == Code::login_failed && status.signal == 0 && status.code != kSshFailed;
  const Problem problem =
      Problem::quoting(has_logged_in ? Code::session_ended : cause,
                       said.empty() ? "the command of --rsh " + status.describe() : said,
                       fmt::format("check that `{} cat` works and passes its input on", command));
  return noting_refusal(problem, errors);
}

}  // namespace platoon::launcher
