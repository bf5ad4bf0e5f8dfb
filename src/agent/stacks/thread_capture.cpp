#include "agent/stacks/thread_capture.hpp"

#include <elf.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <map>
#include <thread>

#include "base/event_loop.hpp"
#include "base/text.hpp"

namespace platoon::agent {
namespace {

using link::reader_protocol::CapturedThread;

constexpr std::size_t kStackBytes = 128 << 10;
// A thread stops only once it gets a core, which takes a while on a host with too few.
constexpr std::chrono::milliseconds kStopTimeout{500};
constexpr std::chrono::milliseconds kSpinTime{20};
constexpr std::chrono::microseconds kStopPoll{20};

// The copy ends early at the first page that is not mapped, which is the stack's top.
std::string copy_stack(int tid, std::uint64_t sp) {
  std::string stack(kStackBytes, '\0');
  const iovec local{stack.data(), stack.size()};
  // NOLINTNEXTLINE(performance-no-int-to-ptr): the address is another process's
  const iovec remote{reinterpret_cast<void*>(sp), stack.size()};
  stack.resize(std::max<ssize_t>(0, ::process_vm_readv(tid, &local, 1, &remote, 1, 0)));
  return stack;
}

std::string file_of(int pid, int tid, const char* name) {
  return "/proc/" + std::to_string(pid) + "/task/" + std::to_string(tid) + "/" + name;
}

link::Sleep sleep_in(long call) {
  if (call == SYS_futex) return link::Sleep::futex;
  // Before 3.11, Python's sleep is a select.
  const bool is_timer =
      call == SYS_nanosleep || call == SYS_clock_nanosleep || call == SYS_pselect6;
  return is_timer ? link::Sleep::timer : link::Sleep::other;
}

std::string times_asleep(int pid, int tid) {
  const std::string status = read_file_or_empty(file_of(pid, tid, "status"), 8192);
  const std::size_t line = std::min(status.find("\nvoluntary_ctxt_switches"), status.size());
  return status.substr(line, status.find('\n', line + 1) - line);
}

// A pause cuts short a call that is about to block halfway, such as a long write to a pipe. A
// thread in such a call sleeps now and then, and one that spins in a wait never does.
std::vector<int> spinning_among(int pid, std::vector<int> tids) {
  std::map<int, std::string> before;
  for (const int tid : tids) before[tid] = times_asleep(pid, tid);
  if (!tids.empty()) std::this_thread::sleep_for(kSpinTime);
  std::erase_if(tids, [&](int tid) { return times_asleep(pid, tid) != before[tid]; });
  return tids;
}

// Returns false if the thread runs.
bool capture_asleep(int pid, CapturedThread& thread) {
  const std::string path = file_of(pid, thread.tid, "syscall");
  // "running", or the call's number and arguments, and then the stack pointer and the pc.
  const std::string call = read_file_or_empty(path, 256);
  const std::vector<std::string> words = split(trim(call), ' ');
  if (words.size() < 3) return false;
  thread.sleep = sleep_in(parse_number<long>(words.front()).value_or(-1));
  thread.sp = std::strtoull(words[words.size() - 2].c_str(), nullptr, 16);
  thread.pc = std::strtoull(words.back().c_str(), nullptr, 16);
  thread.stack = copy_stack(thread.tid, thread.sp);
  if (read_file_or_empty(path, 256) == call) return true;
  thread = {thread.tid};
  return false;
}

#if defined(__x86_64__)
void take_registers(user_regs_struct& r, CapturedThread& thread) {
  thread.registers = {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp,
                      r.r8,  r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15};
  thread.pc = r.rip;
  thread.sp = r.rsp;
  // The thread may have just entered a call that a stop makes fail, such as epoll_wait. This code
  // has the kernel repeat the call, unless a signal's handler runs first.
  constexpr long kRestartUnlessHandled = -514;  // the kernel's ERESTARTNOHAND
  const auto call = static_cast<long>(r.orig_rax);
  if (call < 0 || call == SYS_close || static_cast<long>(r.rax) != -EINTR) return;
  r.rax = kRestartUnlessHandled;
  ::ptrace(PTRACE_SETREGS, thread.tid, nullptr, &r);
}
#elif defined(__aarch64__)
void take_registers(user_regs_struct& r, CapturedThread& thread) {
  thread.registers.assign(std::begin(r.regs), std::end(r.regs));
  thread.registers.push_back(r.sp);
  thread.pc = r.pc;
  thread.sp = r.sp;
}
#else
void take_registers(user_regs_struct&, CapturedThread&) {}
#endif

// Returns false if the thread has not stopped yet. Nothing here waits for it, since the agent's
// main thread reaps every child.
bool capture_stopped(CapturedThread& thread) {
  siginfo_t stop{};
  if (::ptrace(PTRACE_GETSIGINFO, thread.tid, nullptr, &stop) != 0) return false;
  user_regs_struct registers{};
  iovec place{&registers, sizeof registers};
  if (::ptrace(PTRACE_GETREGSET, thread.tid, long{NT_PRSTATUS}, &place) == 0) {
    take_registers(registers, thread);
    thread.stack = copy_stack(thread.tid, thread.sp);
  }
  // If a signal has stopped the thread first, it must still get that signal.
  const long signal = stop.si_code >> 8 == PTRACE_EVENT_STOP ? 0 : stop.si_signo;
  ::ptrace(PTRACE_DETACH, thread.tid, nullptr, signal);
  return true;
}

}  // namespace

std::vector<CapturedThread> capture_threads(const link::reader_protocol::Capture& request) {
  std::vector<CapturedThread> threads;
  std::vector<std::size_t> stopping;
  std::vector<int> running;
  for (const int tid : request.tids) {
    threads.push_back({tid});
    if (!capture_asleep(request.pid, threads.back()) &&
        std::ranges::count(request.pausable, tid) > 0)
      running.push_back(tid);
  }
  const std::vector<int> spinning = spinning_among(request.pid, running);
  for (std::size_t index = 0; index < threads.size(); ++index) {
    const int tid = threads[index].tid;
    if (std::ranges::count(spinning, tid) == 0 ||
        ::ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0)
      continue;
    ::ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr);
    stopping.push_back(index);
  }
  const Clock::time_point deadline = Clock::now() + kStopTimeout;
  while (!stopping.empty() && Clock::now() < deadline) {
    std::this_thread::sleep_for(kStopPoll);
    std::erase_if(stopping, [&](std::size_t index) { return capture_stopped(threads[index]); });
  }
  return threads;
}

}  // namespace platoon::agent
