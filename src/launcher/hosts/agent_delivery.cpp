#include "launcher/hosts/agent_delivery.hpp"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>

#include <fmt/core.h>

#include "base/environment.hpp"
#include "base/text.hpp"
#include "launcher/installation.hpp"

namespace platoon::launcher {
namespace {

constexpr std::size_t kMaxAgentBytes = std::size_t{256} << 20;
constexpr std::size_t kMaxLoginOutputBytes = std::size_t{1} << 20;
// The shell asks for each piece, which shows that a slow link is alive.
constexpr std::size_t kPieceBytes = std::size_t{512} << 10;
constexpr std::string_view kMark = "platoon-shell: ";

// The shell reads all of this before it runs any, and nothing more is sent until it asks, so what
// it reads ahead is never the agent's. It leaves the login's variables and umask as they were.
//
// A new agent gets its name by `ln`, which replaces nothing: on a shared home, replacing a file
// would kill the agents that other hosts are running from it.
//
// Where the agent cannot run, the script reads a line. That is the path of an installed agent, or
// it is empty, and the script for another processor follows.
constexpr const char* kScript = R"sh({{
platoon_say() {{ printf '\n%s\n' "platoon-shell: $*"; }}
platoon_is_whole() {{ [ -O "$1" ] && [ -x "$1" ] && [ "$(wc -c <"$1")" -eq {size} ]; }}
platoon_is_own() {{ [ -O "$1" ] && [ ! -h "$1" ]; }}
platoon_start() {{
  platoon_is_own "$1" && platoon_is_whole "$1/{key}/platoon-agent" || return
  platoon_say starting
  exec "$1/{key}/platoon-agent"
}}
platoon_fetch() (
  umask 077
  mkdir -p "$1" && platoon_is_own "$1" && chmod 700 "$1" || exit
  mkdir -p "$1/{key}" && platoon_is_own "$1/{key}" && cd "$1/{key}" || exit
  new=$(mktemp ./new.XXXXXX) || exit
  trap 'rm -f "$new"' EXIT
  trap exit HUP PIPE TERM
  chmod 700 "$new" && echo '#!/bin/sh' >"$new" && "$new" && : >"$new" || exit
  at=0
  while [ $at -lt {size} ]; do
    platoon_say send $at
    head -c $(({size} - at < {piece} ? {size} - at : {piece})) | tee -a "$new" >/dev/null || exit
    at=$((at + {piece}))
  done
  platoon_is_whole "$new" || exit
  ln "$new" platoon-agent || platoon_is_whole platoon-agent || mv -f "$new" platoon-agent
)
platoon_system=$(uname -sm)
if [ "$platoon_system" = '{system}' ]; then
  platoon_own=platoon-${{USER:-$(id -u)}}
  set -- "${{XDG_CACHE_HOME:-$HOME/.cache}}/platoon" "${{TMPDIR:-/tmp}}/$platoon_own" \
    "/var/tmp/$platoon_own" "/dev/shm/$platoon_own"
  for platoon_cache; do platoon_start "$platoon_cache"; done
  for platoon_cache; do
    platoon_fetch "$platoon_cache" 2>/dev/null
    platoon_start "$platoon_cache"
  done
  platoon_say no-place "$@"
else
  platoon_say other-system "$platoon_system"
fi
IFS= read -r platoon_agent || exit
[ -n "$platoon_agent" ] || exec /bin/sh
platoon_say starting && exec "$platoon_agent"
exit 1
}}
)sh";

constexpr std::string_view kKernel = "Linux ";

std::string system_of(const AgentImage& image) { return std::string(kKernel) + image.machine; }

std::string script_for(const AgentImage& image) {
  return fmt::format(kScript, fmt::arg("size", image.bytes.size()), fmt::arg("key", image.key),
                     fmt::arg("piece", kPieceBytes), fmt::arg("system", system_of(image)));
}

}  // namespace

AgentImage::AgentImage(std::string agent_path, std::string for_machine)
    : path(std::move(agent_path)),
      machine(std::move(for_machine)),
      bytes(read_file(path, kMaxAgentBytes)),
      // The key only tells builds apart. Security rests on the cache being private.
      key(fmt::format("{:016x}", std::hash<std::string>()(bytes))) {}

void AgentImages::add(AgentImage image) { by_machine_.emplace(image.machine, std::move(image)); }

const AgentImage& AgentImages::own() { return of(kBuiltMachine); }

const AgentImage* AgentImages::find(std::string_view system) {
  if (!system.starts_with(kKernel)) return nullptr;
  try {
    return &of(std::string(system.substr(kKernel.size())));
  } catch (const std::system_error&) {
    return nullptr;
  }
}

const AgentImage& AgentImages::of(const std::string& machine) {
  return by_machine_.try_emplace(machine, helper_path("platoon-agent", machine), machine)
      .first->second;
}

AgentDelivery::AgentDelivery(EventLoop& loop, Fd socket, AgentImages& images, Handlers handlers)
    : socket_(std::in_place, loop, std::move(socket)),
      images_(images),
      image_(&images.own()),
      handlers_(std::move(handlers)),
      text_(script_for(*image_)),
      unsent_(text_) {
  write();
  socket_->when_readable([this] { read(); });
}

// Reads at most one line, since the bytes after the script's last line are the agent's.
void AgentDelivery::read() {
  char buffer[4096];
  const ssize_t count = ::recv(socket_->get(), buffer, sizeof buffer, MSG_PEEK);
  if (count == 0 || (count < 0 && !may_retry())) {
    take_line(std::exchange(line_, {}));
    close();
    return handlers_.on_end("");
  }
  if (count > 0) {
    const std::size_t length =
        std::min(std::find(buffer, buffer + count, '\n') - buffer + 1, count);
    ::recv(socket_->get(), buffer, length, 0);
    line_.append(buffer, length);
    if ((bytes_read_ += length) > kMaxLoginOutputBytes) {
      close();
      return handlers_.on_end("the login printed over 1 MiB before the agent started");
    }
    if (line_.ends_with('\n')) take_line(std::exchange(line_, {}));
  }
  if (socket_) socket_->when_readable([this] { read(); });
}

void AgentDelivery::take_line(const std::string& line) {
  if (!line.starts_with(kMark) || !line.ends_with('\n')) {
    if (!trim(line).empty()) login_output_ = trim(line).substr(0, 200);
    return;
  }
  const std::string said(trim(std::string_view(line).substr(kMark.size())));
  const std::string verb = said.substr(0, said.find(' '));
  const std::string rest(trim(said.substr(verb.size())));
  is_sending_ = verb == "send";
  handlers_.on_heard();
  if (!socket_) return;
  if (verb == "starting") {
    Fd socket = duplicate(socket_->get());
    close();
    return handlers_.on_done(std::move(socket));
  }
  if (is_sending_) {
    const std::size_t at = parse_number<std::size_t>(rest).value_or(0);
    unsent_ =
        std::string_view(image_->bytes).substr(std::min(at, image_->bytes.size()), kPieceBytes);
    return write();
  }
  if (verb == "other-system") {
    const AgentImage* other = image_ == &images_.own() ? images_.find(rest) : nullptr;
    if (other != nullptr) {
      image_ = other;
      unsent_ = text_ = "\n" + script_for(*other);
      return write();
    }
    obstacle_ = {
        Problem::Code::agent_failed,
        fmt::format("it is {} and the launcher is {}, so the launcher's agent cannot run there",
                    rest, system_of(*image_)),
        "launch from Platoon's tarball or wheel, which serve x86_64 and aarch64, or put an agent "
        "built for it at " +
            image_->path};
  } else {
    obstacle_ = {
        Problem::Code::agent_failed, "the agent cannot be both written and run in any of " + rest,
        "have its login set XDG_CACHE_HOME to a folder where it can, or put it at " + image_->path};
  }
  unsent_ = text_ = image_->path + "\n";
  write();
}

void AgentDelivery::write() {
  const ssize_t count = ::send(socket_->get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
  // The reading side reports the end.
  if (count < 0 && !may_retry()) return;
  unsent_.remove_prefix(std::max<ssize_t>(count, 0));
  if (!unsent_.empty()) socket_->when_writable([this] { write(); });
}

}  // namespace platoon::launcher
