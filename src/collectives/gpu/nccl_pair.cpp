#include "collectives/gpu/nccl_pair.hpp"

#include <stdexcept>

#include <fmt/core.h>
#include <platoon/error.hpp>

namespace platoon::collectives::gpu {

NcclPair::NcclPair(const Handshake& handshake, const cuda::CudaDevice& device, CUstream stream,
                   StreamAborter& aborter, const cuda::Queue::WaitFunction& wait)
    : stream_(stream), wait_(wait), other_(handshake.is_lower_rank() ? 1 : 0) {
  fault_ = compare_versions(handshake);
  if (fault_.empty()) fault_ = connect(handshake, device, aborter);
  if (fault_.empty()) fault_ = self_test(handshake, device);
}

std::string NcclPair::compare_versions(const Handshake& handshake) const {
  int mine = 0;
  std::string fault;
  try {
    mine = nccl::library().version;
  } catch (const std::runtime_error& error) {
    fault = fmt::format("rank {} {}", handshake.self(), error.what());
  }
  const int theirs = handshake.exchange(mine);
  if (!fault.empty() || theirs == mine) return fault;
  return theirs == 0 ? fmt::format("rank {} cannot load NCCL", handshake.peer())
                     : "their versions of NCCL differ";
}

// An end that fails tells the other at once, because the other may be waiting for it inside NCCL.
std::string NcclPair::connect(const Handshake& handshake, const cuda::CudaDevice& device,
                              StreamAborter& aborter) {
  std::string fault;
  const auto noting_fault = [&](const auto& work) {
    try {
      work();
    } catch (const Error&) {
      throw;
    } catch (const std::runtime_error& error) {
      fault = fmt::format("rank {} cannot connect NCCL. {}", handshake.self(), error.what());
    }
  };
  nccl::UniqueId id{};
  if (handshake.is_lower_rank()) {
    noting_fault([&] { id = nccl::Comm::make_unique_id(); });
    handshake.send_value(id);
  } else {
    id = handshake.receive_value<nccl::UniqueId>();
  }
  const std::shared_ptr<Task> peer_result = handshake.start_receive(sizeof(bool));
  const auto has_peer_failed = [&] {
    return peer_result->succeeded && !read_from<bool>(*peer_result);
  };
  communicator_ = &aborter.make_communicator(device, wait_);
  if (fault.empty())
    noting_fault([&] { communicator_->connect(device, id, 1 - other_, 2, has_peer_failed); });
  handshake.send_value(fault.empty());
  if (handshake.receive_value<bool>(peer_result) || !fault.empty()) return fault;
  return fmt::format("rank {} cannot connect NCCL", handshake.peer());
}

std::string NcclPair::self_test(const Handshake& handshake, const cuda::CudaDevice& device) {
  std::uint64_t token = mix(0, handshake.self());
  const std::shared_ptr<Task> peer_result = handshake.start_receive(sizeof(bool));
  tokens_ = device.allocate(2 * sizeof token);
  std::byte* theirs = tokens_.get() + sizeof token;
  cuda::CudaDevice::copy_and_wait(tokens_.get(), &token, sizeof token, stream_);
  send_and_receive(tokens_.get(), theirs, sizeof token);
  cuda::CudaDevice::copy_and_wait(&token, theirs, sizeof token, stream_);
  const bool is_right = token == mix(0, handshake.peer());
  handshake.send_value(is_right);
  if (handshake.receive_value<bool>(peer_result) && is_right) return {};
  return "NCCL delivered wrong data in a test; the usual cause is PCIe ACS or an IOMMU";
}

// The final exchange proves that the peer's work finished and was not aborted.
void NcclPair::move(const Handshake& handshake, const Message& message) {
  const std::shared_ptr<Task> peer_is_done = handshake.start_receive(sizeof(bool));
  send_and_receive(message.is_send() ? message.data : nullptr,
                   message.is_send() ? nullptr : message.data, message.bytes);
  handshake.send_value(true);
  handshake.receive_value<bool>(peer_is_done);
}

void NcclPair::send_and_receive(const std::byte* sent, std::byte* received, std::size_t bytes) {
  communicator_->submit([&](nccl::Handle handle) {
    const nccl::NcclLibrary& nccl = nccl::library();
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
