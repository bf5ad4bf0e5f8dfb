#include "collectives/gpu/nccl_pair.hpp"

#include <stdexcept>

#include <fmt/core.h>
#include <platoon/error.hpp>

namespace platoon::collectives::gpu {

NcclPair::NcclPair(const Conversation& talk, const cuda::Device& device, CUstream stream,
                   Rescue& rescue, const cuda::Queue::Wait& wait)
    : stream_(stream), wait_(wait), other_(talk.is_lower_rank() ? 1 : 0) {
  fault_ = compare_versions(talk);
  if (fault_.empty()) fault_ = connect(talk, device, rescue);
  if (fault_.empty()) fault_ = prove(talk, device);
}

std::string NcclPair::compare_versions(const Conversation& talk) const {
  int mine = 0;
  std::string fault;
  try {
    mine = nccl::library().version;
  } catch (const std::runtime_error& error) {
    fault = fmt::format("rank {} {}", talk.self(), error.what());
  }
  const int theirs = talk.exchange(mine);
  if (!fault.empty() || theirs == mine) return fault;
  return theirs == 0 ? fmt::format("rank {} cannot load NCCL", talk.peer())
                     : "their versions of NCCL differ";
}

// An end that fails says so at once, since the other may be waiting for it inside NCCL.
std::string NcclPair::connect(const Conversation& talk, const cuda::Device& device,
                              Rescue& rescue) {
  std::string fault;
  const auto noting_fault = [&](const auto& work) {
    try {
      work();
    } catch (const Error&) {
      throw;
    } catch (const std::runtime_error& error) {
      fault = fmt::format("rank {} cannot connect NCCL. {}", talk.self(), error.what());
    }
  };
  nccl::UniqueId id{};
  if (talk.is_lower_rank()) {
    noting_fault([&] { id = nccl::Comm::make_unique_id(); });
    talk.tell(id);
  } else {
    id = talk.hear<nccl::UniqueId>();
  }
  const std::shared_ptr<Task> verdict = talk.start_receive(sizeof(bool));
  const auto has_peer_failed = [&] { return verdict->succeeded && !read_from<bool>(*verdict); };
  communicator_ = &rescue.make_communicator(device, wait_);
  if (fault.empty())
    noting_fault([&] { communicator_->connect(device, id, 1 - other_, 2, has_peer_failed); });
  talk.tell(fault.empty());
  if (talk.hear<bool>(verdict) || !fault.empty()) return fault;
  return fmt::format("rank {} cannot connect NCCL", talk.peer());
}

std::string NcclPair::prove(const Conversation& talk, const cuda::Device& device) {
  std::uint64_t token = mix(0, talk.self());
  const std::shared_ptr<Task> verdict = talk.start_receive(sizeof(bool));
  tokens_ = device.allocate(2 * sizeof token);
  std::byte* theirs = tokens_.get() + sizeof token;
  cuda::Device::copy_and_wait(tokens_.get(), &token, sizeof token, stream_);
  send_and_receive(tokens_.get(), theirs, sizeof token);
  cuda::Device::copy_and_wait(&token, theirs, sizeof token, stream_);
  const bool is_right = token == mix(0, talk.peer());
  talk.tell(is_right);
  if (talk.hear<bool>(verdict) && is_right) return {};
  return "NCCL delivered wrong data in a test; the usual cause is PCIe ACS or an IOMMU";
}

// The last exchange vouches that the peer's work was not aborted.
void NcclPair::move(const Conversation& talk, const Message& message) {
  const std::shared_ptr<Task> peer_is_done = talk.start_receive(sizeof(bool));
  send_and_receive(message.is_send() ? message.data : nullptr,
                   message.is_send() ? nullptr : message.data, message.bytes);
  talk.tell(true);
  talk.hear<bool>(peer_is_done);
}

void NcclPair::send_and_receive(const std::byte* sent, std::byte* received, std::size_t bytes) {
  communicator_->submit([&](nccl::Handle handle) {
    const nccl::Library& nccl = nccl::library();
    if (sent != nullptr)
      nccl::Comm::check(nccl.Send(sent, bytes, nccl::Type::uint8, other_, handle, stream_));
    if (received != nullptr)
      nccl::Comm::check(nccl.Recv(received, bytes, nccl::Type::uint8, other_, handle, stream_));
  });
  wait_([this] {
    return communicator_->is_healthy() && cuda::is_ready(cuda::driver().StreamQuery(stream_));
  });
}

}  // namespace platoon::collectives::gpu
