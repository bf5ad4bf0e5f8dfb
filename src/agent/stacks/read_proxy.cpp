#include "agent/stacks/read_proxy.hpp"

#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <vector>

namespace platoon::agent {
namespace {

constexpr std::size_t kLongestRead = std::size_t{64} << 20;
// Before Linux 5.8, a listener is not told that its processes have ended.
constexpr int kIdleTimeoutMs = 60'000;

// Empty if the list cannot be read.
std::vector<iovec> vectors_of(pid_t caller, std::uint64_t address, std::uint64_t count) {
  std::vector<iovec> list(std::min<std::uint64_t>(count, IOV_MAX));
  const iovec local{list.data(), list.size() * sizeof(iovec)};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is another process's
  const iovec remote{reinterpret_cast<void*>(address), local.iov_len};
  if (::process_vm_readv(caller, &local, 1, &remote, 1, 0) < 0) list.clear();
  return list;
}

// Returns the call's result, or -1 with errno set.
ssize_t carry_out(const seccomp_notif& call) {
  const auto caller = static_cast<pid_t>(call.pid);
  const auto& arguments = call.data.args;
  const std::vector<iovec> to = vectors_of(caller, arguments[1], arguments[2]);
  const std::vector<iovec> from = vectors_of(caller, arguments[3], arguments[4]);
  if (to.empty() || from.empty()) return -1;
  std::size_t size = 0;
  for (const iovec& part : to) size += std::min(part.iov_len, kLongestRead);
  std::string bytes(std::min(size, kLongestRead), '\0');
  iovec local{bytes.data(), bytes.size()};
  const auto target = static_cast<pid_t>(arguments[0]);
  const ssize_t count = ::process_vm_readv(target, &local, 1, from.data(), from.size(), 0);
  if (count <= 0) return count;
  local.iov_len = count;
  return ::process_vm_writev(caller, &local, 1, to.data(), to.size(), 0);
}

}  // namespace

void proxy_reads(const Fd& listener) {
  pollfd watched{listener.get(), POLLIN, 0};
  while (::poll(&watched, 1, kIdleTimeoutMs) > 0 && (watched.revents & POLLIN) != 0) {
    seccomp_notif call{};
    if (::ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) continue;
    const ssize_t result = carry_out(call);
    seccomp_notif_resp response{.id = call.id, .val = result, .error = result < 0 ? -errno : 0};
    ::ioctl(listener.get(), SECCOMP_IOCTL_NOTIF_SEND, &response);
  }
}

}  // namespace platoon::agent
