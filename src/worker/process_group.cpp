// Implements platoon/detail/process_group.hpp, the groups on which the PyTorch back end is built.

#include <platoon/detail/process_group.hpp>

#include "collectives/access.hpp"
#include "collectives/gpu/local_work.hpp"
#include "worker/interrupts.hpp"
#include "worker/worker_job.hpp"

namespace platoon::detail {
namespace {

Group join_members(const std::string& name, const std::vector<int>& ranks,
                   std::chrono::nanoseconds timeout, const std::function<void()>& interrupt_check) {
  const auto [rank, size] = job_place();
  worker::check_members(ranks, rank, size);
  return worker::join([&] { return worker::join_launched_job(name, ranks); }, interrupt_check,
                      timeout);
}

}  // namespace

ProcessGroup::ProcessGroup(const std::string& name, const std::vector<int>& ranks,
                           std::chrono::nanoseconds timeout,
                           const std::function<void()>& interrupt_check)
    : Group(join_members(name, ranks, timeout, interrupt_check)) {}

ProcessGroup::~ProcessGroup() { close(); }

Handle ProcessGroup::send_tagged(const ConstBuffer& buffer, int destination, int tag) {
  return Access::start(*this, {.kind = collectives::CallKind::send,
                               .in = buffer,
                               .root = destination,
                               .tag = static_cast<std::uint32_t>(tag)});
}

Handle ProcessGroup::receive_tagged(const Buffer& buffer, int source, int tag) {
  return Access::start(*this, {.kind = collectives::CallKind::receive,
                               .in = buffer,
                               .root = source == kAnyRank ? 0 : source,
                               .tag = static_cast<std::uint32_t>(tag),
                               .from_any_rank = source == kAnyRank});
}

void ProcessGroup::set_timeout(std::chrono::nanoseconds timeout) {
  Access::engine_of(*this)->context().waiter.set_timeout(timeout);
}

void ProcessGroup::abort(const std::string& action) { Access::engine_of(*this)->abort(action); }

void ProcessGroup::check_not_failed() { Access::engine_of(*this)->check_not_failed(); }

void ProcessGroup::close() { Access::engine_of(*this)->close(); }

int source_of(const Handle& receive) { return Access::source_of(receive); }

std::pair<int, int> job_place() {
  try {
    const std::unique_ptr<worker::WorkerJob> job = worker::join_launched_job({}, {});
    return job ? std::pair(job->rank(), collectives::RankMap(*job).size()) : std::pair(0, 1);
  } catch (const std::exception& error) {
    throw Error(error.what());
  }
}

std::string ask_controller(std::string name, std::string info,
                           const std::function<void()>& interrupt_check) {
  const auto preface = [] { return std::string("a request failed"); };
  return worker::with_error_prefix(preface, [&] {
    const std::unique_ptr<worker::WorkerJob> job = worker::join_launched_job({}, {});
    if (!job) throw Error("a program that was started by hand has no controller");
    controller::Response response =
        job->client()->call(controller::Ask{std::move(name), std::move(info)}, {},
                            {.check_for_interrupt = worker::wrap_interrupt_check(interrupt_check)});
    return std::move(std::get<controller::Done>(response.reply).value);
  });
}

void wait_for_stream(const ConstBuffer& buffer, const std::function<void()>& interrupt_check) {
  if (!buffer.is_on_gpu()) return;
  worker::with_error_prefix([] { return std::string("waiting for the GPU failed"); },
                            [&] {
                              collectives::gpu::wait_for_stream(
                                  worker::device_index(), buffer.stream(),
                                  worker::wrap_interrupt_check(interrupt_check));
                            });
}

}  // namespace platoon::detail
