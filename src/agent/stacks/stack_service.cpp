#include "agent/stacks/stack_service.hpp"

#include <csignal>
#include <thread>

#include "agent/processes/background.hpp"
#include "agent/processes/process_tree.hpp"
#include "agent/stacks/read_proxy.hpp"
#include "agent/stacks/thread_capture.hpp"
#include "base/text.hpp"
#include "base/wire.hpp"
#include "link/frames.hpp"
#include "link/local_socket.hpp"
#include "link/tcp.hpp"

namespace platoon::agent {
namespace {

namespace reader = link::reader_protocol;

constexpr const char* kRasVariable = "NCCL_RAS_ADDR";
constexpr std::size_t kMaxStacksBytes = link::kMaxFrameBytes / 2;
// The reader keeps to its timeout by itself, unless it is stuck as a whole.
constexpr std::chrono::seconds kReaderOvertime{1};

void act_as_ancestor(const reader::ToAncestor& request, const Fd& descriptor) {
  const auto* capture = std::get_if<reader::Capture>(&request);
  if (capture == nullptr) return proxy_reads(descriptor);
  std::vector<reader::CapturedThread> threads;
  // The tracer must end before the reply, whose writing may block.
  std::thread([&] { threads = capture_threads(*capture); }).join();
  write_all(descriptor.get(), wire::encode(threads));
}

link::Reply::Body stacks_from(const Fd& file, const ToolResult& tool) {
  const std::string bytes = read_all(file, kMaxStacksBytes);
  if (bytes.size() == kMaxStacksBytes) {
    return Problem{Problem::Code::agent_failed, "its stacks are too many to send",
                   "choose some with --rank"};
  }
  try {
    return wire::decode<link::StacksRead>(bytes);
  } catch (const wire::Malformed&) {
    const std::string said(trim(tool.error).substr(0, 300));
    return Problem{Problem::Code::agent_failed, "its stack reader " + tool.status.describe() +
                                                    (said.empty() ? "" : ": " + said)};
  }
}

}  // namespace

StackService::StackService(EventLoop& loop, Children& children, const ReaderStore& readers,
                           const std::map<int, pid_t>& workers, Environment environment)
    : loop_(loop),
      children_(children),
      readers_(readers),
      workers_(workers),
      environment_(std::move(environment)) {}

Environment StackService::claim_ras_port() {
  if (const std::string chosen = value_of(environment_, kRasVariable); !chosen.empty()) {
    ras_port_ = parse_number<int>(chosen.substr(chosen.rfind(':') + 1)).value_or(0);
    return {};
  }
  ras_reservation_ = link::tcp::reserve_on_loopback();
  if (!ras_reservation_) return {};
  ras_port_ = link::tcp::port_of(ras_reservation_.get());
  return {{kRasVariable, "127.0.0.1:" + std::to_string(ras_port_)}};
}

void StackService::serve(const link::ReadStacks& request, const SendReply& reply) {
  const std::string program = readers_.stack_reader();
  if (program.empty()) return reply(link::StacksRead{.lacks_readers = true});
  reader::Assignment assignment{request, inspect_workers(workers_), readers_.python_reader(),
                                ras_port_};
  std::erase_if(assignment.processes, [&request](const link::ProcessState& process) {
    return !request.ranks.empty() && std::ranges::count(request.ranks, process.rank) == 0;
  });
  auto [near, far] = make_socket_pair(SOCK_SEQPACKET);
  link::local_socket::send(near.get(), "assignment",
                           memory_file_of(wire::encode(assignment)).get());
  std::list<ReaderRun> started;
  const auto run = started.emplace(started.end(), loop_, std::move(near));
  run->reply = reply;
  run->reader = children_.run_tool(
      {.path = program,
       .arguments = {link::kStackReader},
       .environment = environment_,
       .input = far.get(),
       .output = run->result.get(),
       .dies_with_parent = true},
      [this, run](const ToolResult& tool) { finish(run, stacks_from(run->result, tool)); });
  run->timer.start(std::chrono::milliseconds(request.timeout_ms) + kReaderOvertime, [this, run] {
    finish(run, stacks_from(run->result, {.status = {.signal = SIGKILL}, .error = "it was stuck"}));
  });
  listen(*run);
  runs_.splice(runs_.end(), started);
}

void StackService::listen(ReaderRun& run) {
  run.socket.when_readable([this, &run] {
    std::optional<link::local_socket::Packet> packet =
        link::local_socket::receive(run.socket.get());
    if (!packet) return;
    run_in_background(
        [bytes = packet->bytes, descriptor = std::make_shared<Fd>(std::move(packet->descriptor))] {
          act_as_ancestor(wire::decode<reader::ToAncestor>(bytes), *descriptor);
        });
    listen(run);
  });
}

void StackService::finish(RunPlace run, link::Reply::Body body) {
  const SendReply reply = std::move(run->reply);
  run->reader.signal(SIGKILL);
  runs_.erase(run);
  reply(std::move(body));
}

void StackService::cancel() {
  while (!runs_.empty()) finish(runs_.begin(), link::StacksRead{});
}

}  // namespace platoon::agent
