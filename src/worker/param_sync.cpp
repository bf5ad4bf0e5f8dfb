// Implements the asynchronous rules that come with the library, Easgd and Asgd.

#include <cstddef>
#include <vector>

#include <platoon/param_sync.hpp>

#include "worker/updates.hpp"

namespace platoon::param_sync {

void Easgd::update(std::span<const Buffer> local, std::span<const Buffer> central) {
  worker::update(worker::Step::elastic, {local, central}, alpha);
}

// A copy of the local parameters as they were after the last sync.
struct Asgd::State {
  std::vector<std::vector<std::byte>> memory;
  std::vector<Buffer> last;
};

Asgd::Asgd() : state_(std::make_unique<State>()) {}
Asgd::~Asgd() = default;

void Asgd::update(std::span<const Buffer> local, std::span<const Buffer> central) {
  if (state_->last.empty()) rebase(central);
  worker::update(worker::Step::catch_up, {local, central, state_->last});
}

void Asgd::rebase(std::span<const Buffer> local) {
  auto& [memory, last] = *state_;
  memory.resize(local.size());
  last.clear();
  for (const Buffer& buffer : local) {
    if (buffer.is_on_gpu()) throw Error("a Rule's buffers must be in host memory");
    const auto* const bytes = static_cast<const std::byte*>(buffer.data());
    std::vector<std::byte>& copy = memory[last.size()];
    copy.assign(bytes, bytes + buffer.bytes());
    last.emplace_back(copy.data(), buffer.count(), buffer.type());
  }
}

}  // namespace platoon::param_sync
