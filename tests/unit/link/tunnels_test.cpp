#include "link/tunnels.hpp"

#include <unistd.h>

#include <optional>
#include <thread>

#include <doctest/doctest.h>

#include "base/wire.hpp"

namespace platoon::link {
namespace {

std::string read_to_end(int fd) {
  std::string all;
  char buffer[3000];
  for (ssize_t count = 0; (count = ::read(fd, buffer, sizeof buffer)) > 0;)
    all.append(buffer, count);
  return all;
}

TEST_CASE("a tunnel delivers all before its end, while another's reader is stalled") {
  EventLoop loop;
  std::size_t stalled_bytes = 0;
  const Mailbox mailbox(loop);
  const Mailbox::Post post = mailbox.sender();
  std::optional<Tunnels> far;
  Tunnels near(loop, [&](const TunnelFrame& frame) {
    if (frame.tunnel == 1) stalled_bytes += frame.bytes.size();
    post([&far, frame] { far.value().receive(frame); });
  });
  far.emplace(loop,
              [&](const TunnelFrame& frame) { post([&near, frame] { near.receive(frame); }); });
  std::string sent;
  for (int n = 0; sent.size() < 5 * Tunnels::kWindow; ++n) sent += std::to_string(n);

  std::vector<std::jthread> writers;
  std::vector<Fd> outlets;
  for (const std::uint32_t id : {1, 2}) {
    auto [inlet, near_end] = make_socket_pair();
    auto [far_end, outlet] = make_socket_pair();
    near.open(id, std::move(near_end));
    far->open(id, std::move(far_end));
    outlets.push_back(std::move(outlet));
    writers.emplace_back([&sent, fd = std::move(inlet)] { write_all(fd.get(), sent); });
  }
  const auto drain = [&](const Fd& outlet) {
    std::string received;
    std::thread reader([&] {
      received = read_to_end(outlet.get());
      post([&] { loop.stop(); });
    });
    loop.run();
    reader.join();
    return received == sent;
  };
  CHECK(drain(outlets[1]));
  CHECK(stalled_bytes <= 2 * Tunnels::kWindow);
  CHECK(drain(outlets[0]));
  CHECK(near.size() + far->size() == 0);
}

TEST_CASE("a peer that overruns a tunnel's window is refused") {
  EventLoop loop;
  Tunnels tunnels(loop, [](const TunnelFrame&) {});
  auto [outlet, end] = make_socket_pair();
  tunnels.open(1, std::move(end));
  CHECK_THROWS_AS(tunnels.receive({1, std::string(Tunnels::kWindow + 1, 'x')}), wire::Malformed);
  CHECK_THROWS_AS(tunnels.receive({.tunnel = 1, .credit = 1}), wire::Malformed);
}

}  // namespace
}  // namespace platoon::link
