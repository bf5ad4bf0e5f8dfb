#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <random>
#include <system_error>
#include <thread>

#include <doctest/doctest.h>

#include "base/children.hpp"
#include "base/lifetime.hpp"
#include "base/problem.hpp"
#include "base/wire.hpp"

namespace platoon {
namespace {

using namespace std::string_literals;

struct Nothing {
  bool operator==(const Nothing&) const = default;
};

// Has every kind of member that the encoding knows.
struct Sample {
  bool flag = false;
  int number = 0;
  std::uint64_t wide = 0;
  std::vector<std::string> list;
  std::map<std::string, int> map;
  std::variant<Nothing, std::string> choice;
  std::optional<int> maybe;

  static auto fields(auto& self) {
    return std::tie(self.flag, self.number, self.wide, self.list, self.map, self.choice,
                    self.maybe);
  }
  bool operator==(const Sample&) const = default;
};

std::string random_bytes(std::mt19937_64& random) {
  std::string bytes(random() % 12, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

Sample random_sample(std::mt19937_64& random) {
  Sample sample{random() % 2 == 0, static_cast<int>(random()), random()};
  while (random() % 3 != 0) sample.list.push_back(random_bytes(random));
  while (random() % 3 != 0) sample.map.emplace(random_bytes(random), static_cast<int>(random()));
  if (random() % 2 == 0) sample.choice = random_bytes(random);
  if (random() % 2 == 0) sample.maybe = static_cast<int>(random());
  return sample;
}

TEST_CASE("the encoding is little-endian, with counts and indices in front") {
  CHECK(wire::encode(Sample{true, -2, 258, {"a"}, {{"k", 3}}, "z", 4}) ==
        "\1\xfe\xff\xff\xff\2\1\0\0\0\0\0\0"
        "\1\0\0\0\1\0\0\0a"
        "\1\0\0\0\1\0\0\0k\3\0\0\0"
        "\1\1\0\0\0z"
        "\1\4\0\0\0"s);
}

TEST_CASE("a message decodes to what was encoded, and is refused if cut short or extended") {
  std::mt19937_64 random(1);
  for (int round = 0; round < 100; ++round) {
    const Sample sample = random_sample(random);
    const std::string bytes = wire::encode(sample);
    CHECK((wire::decode<Sample>(bytes) == sample));
    CHECK_THROWS_AS(wire::decode<Sample>(bytes + '\0'), wire::Malformed);
    for (std::size_t size = 0; size < bytes.size(); ++size) {
      CHECK_THROWS_AS(wire::decode<Sample>(bytes.substr(0, size)), wire::Malformed);
    }
  }
}

TEST_CASE("a damaged message is refused, or decodes to no more than it holds") {
  std::mt19937_64 random(2);
  int refused = 0;
  for (int round = 0; round < 5000; ++round) {
    std::string bytes = wire::encode(random_sample(random));
    do {
      bytes[random() % bytes.size()] = static_cast<char>(random());
    } while (random() % 2 == 0);
    try {
      CHECK(wire::encode(wire::decode<Sample>(bytes)).size() <= bytes.size());
    } catch (const wire::Malformed&) {
      ++refused;
    }
  }
  CHECK(refused > 1000);
  CHECK_THROWS_AS(wire::decode<std::vector<std::string>>("\xff\xff\xff\xff"), wire::Malformed);
  CHECK_THROWS_AS((wire::decode<std::variant<Nothing, int>>("\2")), wire::Malformed);
}

TEST_CASE("a problem puts its fix after its description, and several combine into lines") {
  using Code = Problem::Code;
  const Problem bare{Code::login_shed, "hung up"};
  const Problem fixable{Code::no_program, "no python", "install it"};
  const Problem quoted = Problem::quoting(Code::gpu_fault, "it said: oops", "mend it");
  CHECK(bare.text() == "hung up");
  CHECK(fixable.text() == "no python; install it");
  CHECK(quoted.text() == "it said: oops\nmend it");
  CHECK((bare.may_retry() && !fixable.may_retry()));
  CHECK((fixable.is_lack() && !quoted.is_lack()));
  const Problem all = combine({fixable, bare, quoted});
  CHECK(all.text() == "no python; install it\nhung up\nit said: oops\nmend it");
  CHECK(all.code == Code::gpu_fault);
}

TEST_CASE("a problem keeps its code through an exception and through the encoding") {
  using Code = Problem::Code;
  const ProblemError error(Problem::quoting(Code::no_port, "none is free", "widen the range"));
  const auto problem = wire::decode<Problem>(wire::encode(problem_of(error, Code::agent_failed)));
  CHECK(problem.code == Code::no_port);
  CHECK(problem.text() == error.what());
  CHECK(problem_of(std::runtime_error("other"), Code::link_lost).code == Code::link_lost);
}

ToolResult run(const SpawnRequest& request) {
  EventLoop loop;
  Children children(loop);
  ToolResult result;
  const Child child = children.run_tool(request, [&](ToolResult ended) {
    result = std::move(ended);
    loop.stop();
  });
  loop.run();
  return result;
}

ToolResult run_script(const std::string& script) {
  return run({.path = "/bin/sh", .arguments = {"sh", "-c", script}});
}

TEST_CASE("a program gets exactly its arguments, environment and folder") {
  CHECK(run({"/usr/bin/printf", {"printf", "<%s>", "", "$A *\n\xff"}}).output == "<><$A *\n\xff>");
  CHECK(run({"/usr/bin/env", {"env"}, {{"A", "b=c"}, {"EMPTY", ""}}}).output == "A=b=c\nEMPTY=\n");
  CHECK(run({"/bin/pwd", {"pwd"}, {}, "/proc"}).output == "/proc\n");
}

TEST_CASE("an exit code, a signal and a failure to start stay apart") {
  const ToolResult failed = run_script("echo why >&2; exit 127");
  CHECK(failed.status.describe() == "exited with code 127");
  CHECK(failed.error == "why\n");
  CHECK(run_script("kill -USR1 $$").status.describe() == "was killed by SIGUSR1");
  CHECK_THROWS_WITH_AS(run({"/no/such", {"such"}}),
                       "cannot run /no/such: No such file or directory", std::system_error);
  CHECK_THROWS_AS(run({"/bin/pwd", {"pwd"}, {}, "/no/such"}), std::system_error);
}

TEST_CASE("a program leads a session, and inherits no signal setting or descriptor") {
  const auto before = std::signal(SIGUSR1, SIG_IGN);
  CHECK(run_script("kill -USR1 $$").status.signal == SIGUSR1);
  std::signal(SIGUSR1, before);
  CHECK(run({"/bin/grep", {"grep", "SigBlk", "/proc/self/status"}}).output ==
        "SigBlk:\t0000000000000000\n");
  CHECK(run_script("read -r _ _ _ _ _ id _ < /proc/$$/stat; [ $id = $$ ]").status.succeeded());
  const Pipe pipe = make_pipe();
  CHECK(run_script("[ ! -e /proc/$$/fd/" + std::to_string(pipe.write.get()) + " ]")
            .status.succeeded());
}

TEST_CASE("programs are found as a shell finds them") {
  CHECK(find_program("sh", "/no/such:/bin", "/") == "/bin/sh");
  CHECK(find_program("sh", "/no/such:", "/bin") == "/bin/sh");
  CHECK(find_program("bin/env", "/no/such", "/usr") == "/usr/bin/env");
  CHECK_FALSE(find_program("sh", "/no/such", "/bin"));
  CHECK_FALSE(find_program("bin", "/usr", "/"));
  CHECK_FALSE(find_program("passwd", "/etc", "/"));
}

TEST_CASE("a timer that is cancelled, restarted or destroyed does not fire, even if it is due") {
  EventLoop loop;
  std::string fired;
  Timer cancelled(loop);
  Timer restarted(loop);
  auto destroyed = std::make_unique<Timer>(loop);
  Timer first(loop);
  first.start(-std::chrono::seconds(1), [&] {
    cancelled.cancel();
    destroyed.reset();
    restarted.start({}, [&] { loop.stop(); });
  });
  cancelled.start({}, [&] { fired += "cancelled "; });
  restarted.start({}, [&] { fired += "restarted "; });
  destroyed->start({}, [&] { fired += "destroyed "; });
  loop.run();
  CHECK(fired.empty());
}

TEST_CASE("a listener's callback may destroy it, and then gets no more connections") {
  // Binding with the family alone has the kernel pick a free abstract name.
  sockaddr address{.sa_family = AF_UNIX};
  socklen_t size = sizeof address;
  Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  REQUIRE(::bind(socket.get(), &address, sizeof address.sa_family) == 0);
  REQUIRE(::getsockname(socket.get(), &address, &size) == 0);
  REQUIRE(::listen(socket.get(), 8) == 0);
  std::array<Fd, 3> clients;
  for (Fd& client : clients) {
    client = Fd(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    REQUIRE(::connect(client.get(), &address, size) == 0);
  }
  EventLoop loop;
  Timer stop(loop);
  int accepted = 0;
  std::optional<Listener> listener;
  listener.emplace(loop, std::move(socket), [&](Fd) {
    if (++accepted < 2) return;
    listener.reset();
    stop.start({}, [&] { loop.stop(); });
  });
  loop.run();
  CHECK(accepted == 2);
}

TEST_CASE("a guarded callback does nothing once its owner is destroyed") {
  auto owner = std::make_unique<Lifetime>();
  int sum = 0;
  const auto add = owner->guard([&sum](int number) { sum += number; });
  add(1);
  owner.reset();
  add(2);
  CHECK(sum == 1);
}

TEST_CASE("a child whose handle is dropped is reaped, and its callback is cancelled") {
  EventLoop loop;
  Children children(loop);
  bool has_called_back = false;
  static_cast<void>(children.run_tool({"/bin/true", {"true"}},
                                      [&](const ToolResult&) { has_called_back = true; }));
  children.when_none_left([&] { loop.stop(); });
  loop.run();
  CHECK_FALSE(has_called_back);
}

TEST_CASE("a mailbox drops what is posted for it once it is gone, even after its loop") {
  std::string ran;
  Mailbox::Post late;
  {
    EventLoop loop;
    const Mailbox kept(loop);
    auto destroyed = std::make_unique<Mailbox>(loop);
    late = destroyed->sender();
    std::thread([&] {
      late([&] { ran += "destroyed "; });
      kept.sender()([&] {
        ran += "kept ";
        loop.stop();
      });
    }).join();
    destroyed.reset();
    loop.run();
  }
  late([&] { ran += "late "; });
  CHECK(ran == "kept ");
}

}  // namespace
}  // namespace platoon
