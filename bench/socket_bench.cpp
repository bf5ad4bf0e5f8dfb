// Runs the measuring loop of `platoon bench` on one bare TCP connection between two ranks, for
// compare.py. It polls the socket, and has no headers, checks or error handling between ranks, so
// it shows how much of a call's time is the kernel's TCP.

#include <netdb.h>
#include <netinet/tcp.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>
#include <vector>

#include "base/environment.hpp"
#include "base/fd.hpp"
#include "bench/benchmark.hpp"

namespace platoon::bench {
namespace {

// Floats that stay in the cache between their arrival and their sum.
constexpr std::size_t kSegment = 64 << 10;

Fd connect_ranks(int rank, const std::string& host, const std::string& port) {
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_family = AF_INET, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (::getaddrinfo(rank == 0 ? nullptr : host.c_str(), port.c_str(), &hints, &found) != 0)
    throw UsageError("cannot look up " + host);
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> address(found, ::freeaddrinfo);
  for (;;) {
    Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    ::setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    ::setsockopt(socket.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (rank == 0) {
      if (::bind(socket.get(), address->ai_addr, address->ai_addrlen) != 0) throw_errno("bind");
      ::listen(socket.get(), 1);
      return Fd(::accept4(socket.get(), nullptr, nullptr, SOCK_CLOEXEC));
    }
    if (::connect(socket.get(), address->ai_addr, address->ai_addrlen) == 0) return socket;
    if (errno != ECONNREFUSED) throw_errno("connect");
  }
}

class BareSocket final : public Library {
 public:
  explicit BareSocket(const Environment& variables)
      : rank_(std::stoi(value_of(variables, "RANK"))),
        socket_(connect_ranks(rank_, value_of(variables, "MASTER_ADDR"),
                              value_of(variables, "MASTER_PORT"))) {}

  int rank() const override { return rank_; }
  int ranks() const override { return 2; }
  std::unique_ptr<Memory> open_memory(const Options& options) override {
    if (options.type != DataType::float32 || options.in_place || options.grouped > 0)
      throw UsageError("the bare socket takes single calls on float32, out of place");
    return std::make_unique<HostMemory>();
  }

  void call(const Workload& workload, int root) override {
    const auto* in = static_cast<const float*>(workload.inputs()[0].data());
    auto* out = static_cast<float*>(workload.outputs()[0].data());
    const std::size_t count = workload.count();
    const std::size_t half = count / 2;
    const std::size_t mine = rank_ * half;
    const std::size_t theirs = half - mine;
    switch (workload.operation()) {
      case Operation::all_reduce:
        return add(in, in, out, count);
      case Operation::reduce_scatter:
        return add(in + theirs, in + mine, out, half);
      case Operation::broadcast:
        return exchange(out, root == rank_ ? count : 0, out, root == rank_ ? 0 : count);
      case Operation::all_gather:
        std::copy_n(in, half, out + mine);
        return exchange(in, half, out + theirs, half);
      case Operation::all_to_all:
        std::copy_n(in + mine, half, out + mine);
        return exchange(in + theirs, half, out + theirs, half);
      default:
        throw UsageError("the bare socket lacks this operation");
    }
  }

  double largest(double value) override {
    double other = 0;
    exchange(&value, 1, &other, 1);
    return std::max(value, other);
  }

 private:
  template <class T>
  void exchange(const T* from, std::size_t sent, T* to, std::size_t received) {
    std::span unsent = std::as_bytes(std::span(from, sent));
    std::span room = std::as_writable_bytes(std::span(to, received));
    const auto moved = [](ssize_t bytes) {
      if (bytes == 0 || (bytes < 0 && !may_retry())) throw_errno("the other rank has gone");
      return std::max<ssize_t>(bytes, 0);
    };
    while (!unsent.empty() || !room.empty()) {
      if (!unsent.empty())
        unsent = unsent.subspan(
            moved(::send(socket_.get(), unsent.data(), unsent.size(), MSG_DONTWAIT)));
      if (!room.empty())
        room = room.subspan(moved(::recv(socket_.get(), room.data(), room.size(), MSG_DONTWAIT)));
    }
  }

  // Sends `sent`, and adds what arrives to `kept`.
  void add(const float* sent, const float* kept, float* out, std::size_t count) {
    for (std::size_t start = 0; start < count; start += kSegment) {
      const std::size_t length = std::min(kSegment, count - start);
      exchange(sent + start, length, arrived_.data(), length);
      std::transform(kept + start, kept + start + length, arrived_.data(), out + start,
                     std::plus());
    }
  }

  const int rank_;
  const Fd socket_;
  std::vector<float> arrived_ = std::vector<float>(kSegment);
};

}  // namespace
}  // namespace platoon::bench

int main(int argc, char** argv) {
  try {
    const platoon::Environment variables = platoon::current_environment();
    if (platoon::value_of(variables, "WORLD_SIZE") != "2")
      throw platoon::bench::UsageError("start two workers of it with `platoon run`");
    platoon::bench::BareSocket library(variables);
    return platoon::bench::run_benchmark(library, argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
