#include "collectives/gpu/host_path.hpp"

#include <deque>

#include "collectives/common/scratch.hpp"

namespace platoon::collectives::gpu {

void run_in_host_memory(Operation& operation, const Call& call, cuda::Queue& queue) {
  queue.wait_until([&] { return queue.is_idle(); });
  const auto copy = [&](const Buffer& to, const ConstBuffer& from) {
    cuda::Device::copy_and_wait(to.data(), from.data(), from.bytes(), queue.stream());
  };
  std::deque<Scratch> memory;
  const auto mirror = [&](const ConstBuffer& buffer, bool is_read) {
    const Buffer twin(memory.emplace_back(buffer.bytes()).data(), buffer.count(), buffer.type());
    if (is_read) copy(twin, buffer);
    return twin;
  };
  Call on_host = call;
  const auto mirror_pair = [&](ConstBuffer& in, Buffer& out) {
    // An operation with a root leaves some outputs as they are.
    out = mirror(out, has_root(call.kind));
    in = call.kind == Kind::broadcast ? out : mirror(in, true);
  };
  mirror_pair(on_host.in, on_host.out);
  for (std::size_t i = 0; i < call.inputs.size(); ++i)
    mirror_pair(on_host.inputs[i], on_host.outputs[i]);

  operation.take_step([&](Executor& group) { group.run(on_host, operation.signature()); });
  copy(call.out, on_host.out);
  for (std::size_t i = 0; i < call.outputs.size(); ++i) copy(call.outputs[i], on_host.outputs[i]);
}

}  // namespace platoon::collectives::gpu
