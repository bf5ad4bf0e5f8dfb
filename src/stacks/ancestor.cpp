#include "stacks/ancestor.hpp"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/text.hpp"
#include "base/wire.hpp"
#include "link/local_socket.hpp"

namespace platoon::stacks {
namespace {

namespace protocol = link::reader_protocol;

constexpr std::size_t kMaxMessageBytes = std::size_t{256} << 20;

void ask_agent(const protocol::ToAncestor& request, const Fd& descriptor) {
  link::local_socket::send(STDIN_FILENO, wire::encode(request), descriptor.get());
}

// The kernel checks the right before the address, at which nothing is mapped.
bool is_readable(int pid) {
  char byte = 0;
  const iovec local{&byte, 1};
  const iovec remote{nullptr, 1};
  return ::process_vm_readv(pid, &local, 1, &remote, 1, 0) >= 0 || errno == EFAULT ||
         errno == ESRCH;
}

// Each thread has a listener of its own, so that a worker that is stuck holds up no other.
void have_reads_proxied() {
  sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_process_vm_readv, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  const sock_fprog filter{static_cast<unsigned short>(std::size(rules)), rules};
  ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
  const Fd listener(static_cast<int>(
      ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter)));
  if (listener) ask_agent(protocol::ProxyReads{}, listener);
}

}  // namespace

protocol::Assignment receive_assignment() {
  const auto packet = link::local_socket::receive(STDIN_FILENO);
  if (!packet) throw std::runtime_error("it is started by Platoon's agent, not by hand");
  return wire::decode<protocol::Assignment>(read_all(packet->descriptor, kMaxMessageBytes));
}

std::vector<CapturedThread> capture(const protocol::Capture& request) {
  Pipe reply = make_pipe();
  ask_agent(request, reply.write);
  reply.write.close();
  const std::string bytes = read_all(reply.read, kMaxMessageBytes);
  return bytes.empty() ? std::vector<CapturedThread>{}
                       : wire::decode<std::vector<CapturedThread>>(bytes);
}

bool may_read(int pid) {
  thread_local bool is_proxied = false;
  if (is_readable(pid)) return true;
  if (!std::exchange(is_proxied, true)) have_reads_proxied();
  return is_readable(pid);
}

std::string explain_refusal() {
  const std::string scope(trim(read_file_or_empty("/proc/sys/kernel/yama/ptrace_scope", 8)));
  if (scope > "1") {
    return "kernel.yama.ptrace_scope is " + scope +
           " on its host, which forbids reading it; ask the administrator to set that to 1";
  }
  return "the kernel forbids reading it; run it as your own user and without setuid, on Linux 5.0 "
         "or later, and give a container --cap-add SYS_PTRACE";
}

}  // namespace platoon::stacks
