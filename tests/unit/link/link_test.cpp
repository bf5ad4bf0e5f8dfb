#include <algorithm>
#include <csignal>
#include <random>

#include <doctest/doctest.h>

#include "base/wire.hpp"
#include "link/channel.hpp"
#include "link/messages.hpp"
#include "link/status_page.hpp"
#include "link/stream_sender.hpp"

namespace platoon::link {
namespace {

using Payloads = std::vector<std::string>;

std::string greeting(std::string_view version = kVersion) {
  return std::string(kGreeting).append(version) + "\n";
}

Payloads read_after_greeting(std::string_view stream, std::size_t longest_piece,
                             unsigned seed = 0) {
  std::mt19937 random(seed);
  FrameReader reader;
  reader.expect_greeting();
  Payloads payloads;
  while (!stream.empty()) {
    const std::string_view piece = stream.substr(0, 1 + random() % longest_piece);
    stream.remove_prefix(piece.size());
    reader.append(piece);
    while (const auto payload = reader.next()) payloads.emplace_back(*payload);
  }
  return payloads;
}

TEST_CASE("frames come out whole after a login's output, however the stream is cut") {
  const Payloads payloads{"first", "", greeting("0"), std::string(300, '\0'), "last"};
  std::string stream = "Welcome\nplatoon-agent is installed here\nno newline" + greeting();
  for (const std::string& payload : payloads) stream += frame(payload);
  for (unsigned seed = 1; seed < 200; ++seed) {
    CHECK(read_after_greeting(stream, seed, seed) == payloads);
  }
}

TEST_CASE("another version, endless output and an oversized frame are refused") {
  CHECK_THROWS_WITH_AS(read_after_greeting(greeting("0"), 5), doctest::Contains("another version"),
                       wire::Malformed);
  CHECK_THROWS_WITH_AS(read_after_greeting(std::string(2 << 20, 'x'), 1 << 18),
                       doctest::Contains("login printed"), wire::Malformed);
  const auto header = [](std::uint32_t length) { return greeting() + wire::encode(length); };
  CHECK(read_after_greeting(header(kMaxFrameBytes), 5).empty());
  CHECK_THROWS_WITH_AS(read_after_greeting(header(kMaxFrameBytes + 1), 5),
                       doctest::Contains("larger than"), wire::Malformed);
}

TEST_CASE("messages keep their bytes, and random bytes are at worst malformed") {
  const ToAgent sent =
      Request{7, Prepare{.command = {.arguments = {"", "\xff\n"}}, .grace_ms = 1LL << 40}};
  const auto request = std::get<Request>(decode_to_agent(encode(sent)));
  const auto& prepare = std::get<Prepare>(request.body);
  CHECK(request.id == 7);
  CHECK(prepare.command.arguments == Payloads{"", "\xff\n"});
  CHECK(prepare.grace_ms == 1LL << 40);

  std::mt19937 random(1);
  int decoded = 0;
  for (int round = 0; round < 5000; ++round) {
    // Small values, so that kinds and counts are often plausible.
    std::string bytes(random() % 20, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random() % 3 == 0 ? random() % 12 : 0);
    try {
      const std::string again =
          round % 2 == 0 ? encode(decode_to_agent(bytes)) : encode(decode_to_launcher(bytes));
      CHECK(again.size() <= bytes.size());
      ++decoded;
    } catch (const wire::Malformed&) {
    }
  }
  CHECK(decoded > 20);
}

// Two channels, joined. The loop stops when the receiver's has ended.
struct Joined {
  Joined() { std::signal(SIGPIPE, SIG_IGN); }

  Channel open(const Fd& socket, Channel::Handlers handlers) {
    return {loop, duplicate(socket.get()), duplicate(socket.get()), std::move(handlers)};
  }

  void receive(std::string_view payload) {
    if (payload == "bad") throw wire::Malformed("a bad message");
    received.emplace_back(payload);
    if (on_received) on_received();
  }

  EventLoop loop;
  Payloads received;
  Callback on_received;
  std::optional<std::string> fault;
  std::pair<Fd, Fd> sockets = make_socket_pair();
  Channel sender = open(sockets.first, {.on_end = [](const std::string&) {},
                                        .on_flushed = [this] { sender.close_output(); }});
  Channel receiver = open(sockets.second, {.on_frame = [this](auto payload) { receive(payload); },
                                           .on_end =
                                               [this](const std::string& why) {
                                                 fault = why;
                                                 loop.stop();
                                               }});
};

TEST_CASE_FIXTURE(Joined, "news overtakes a flood, and each keeps its own order") {
  Payloads flood;
  for (int i = 0; i < 200; ++i) flood.push_back(std::to_string(i) + std::string(50'000, 'x'));
  for (const std::string& payload : flood) sender.send_bulk(payload);
  on_received = [this] {
    if (received.size() != 1) return;
    sender.send("news 1");
    sender.send("news 2");
  };
  loop.run();

  const auto news = std::find(received.begin(), received.end(), "news 1");
  REQUIRE(news - received.begin() < 20);
  REQUIRE(news[1] == "news 2");
  received.erase(news, news + 2);
  CHECK((received == flood));
  CHECK(fault == "");
}

TEST_CASE_FIXTURE(Joined, "a malformed message ends the channel, and nothing after it is heard") {
  for (const char* payload : {"good", "bad", "late"}) sender.send(payload);
  loop.run();
  CHECK(received == Payloads{"good"});
  CHECK(fault == "a bad message");
}

TEST_CASE("a handler may destroy its channel, and then hears no more") {
  EventLoop loop;
  const auto [near, far] = make_socket_pair();
  write_all(near.get(), frame("first") + frame("second"));
  int frames = 0;
  std::unique_ptr<Channel> channel;
  const auto destroy = [&](std::string_view) {
    channel.reset();
    ++frames;
    loop.stop();
  };
  channel = std::make_unique<Channel>(loop, duplicate(far.get()), duplicate(far.get()),
                                      Channel::Handlers{.on_frame = destroy});
  loop.run();
  CHECK(frames == 1);
}

struct Stream {
  EventLoop loop;
  Pipe pipe = make_pipe();
  std::string sent;
  int ends = 0;
  StreamSender sender{loop, std::move(pipe.read),
                      [this](const std::string& bytes) {
                        sent += bytes;
                        loop.stop();
                      },
                      [this] {
                        ++ends;
                        loop.stop();
                      }};
};

TEST_CASE_FIXTURE(Stream, "a stream sends no more than its credit, and ends after its last byte") {
  sender.grant(3);
  write_all(pipe.write.get(), "0123456789");
  loop.run();
  CHECK(sent == "012");
  sender.grant(4);
  loop.run();
  CHECK(sent == "0123456");
  pipe.write.close();
  sender.end_when_empty();
  CHECK(ends == 0);
  sender.grant(100);
  CHECK(sent == "0123456789");
  sender.grant(100);
  CHECK(ends == 1);
}

TEST_CASE_FIXTURE(Stream, "a stream can be ended while a stranger holds its pipe open") {
  sender.grant(100);
  write_all(pipe.write.get(), "last words");
  sender.end_when_empty();
  CHECK(sent == "last words");
  CHECK(ends == 1);
}

TEST_CASE("workers see what their agent writes on the status page, and the first reason stays") {
  const Fd memory = make_shared_memory(StatusPage::size_for(2, 5));
  StatusPage agent(memory.get(), 2, 5);
  StatusPage worker(memory.get(), 2, 5);
  CHECK_FALSE(worker.aborted());
  agent.abort(std::string(5000, 'x'));
  agent.abort("a consequence");
  for (const int rank : {-1, 4, 5}) agent.mark_ended(rank);
  worker.set_progress(1, 7);
  CHECK(worker.aborted());
  CHECK(worker.abort_reason() == std::string(1020, 'x'));
  for (int rank = -1; rank <= 5; ++rank) CHECK(worker.has_ended(rank) == (rank == 4));
  CHECK(agent.progress(0) == 0);
  CHECK(agent.progress(1) == 7);
}

}  // namespace
}  // namespace platoon::link
