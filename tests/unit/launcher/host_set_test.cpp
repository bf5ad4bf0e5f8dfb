// HostSet and HostSession against a fake transport, whose far end the tests play.

#include "launcher/hosts/host_set.hpp"

#include <csignal>
#include <deque>

#include <doctest/doctest.h>

#include "launcher/terminal/console.hpp"

namespace platoon::launcher {
namespace {

using namespace std::chrono_literals;
using Code = Problem::Code;

constexpr HostId kFirst{0};
constexpr HostId kSecond{1};

// The far end of a link. It answers heartbeats, and keeps requests for the test to answer.
struct FakeAgent {
  FakeAgent(EventLoop& loop, Fd socket)
      : channel(loop, duplicate(socket.get()), duplicate(socket.get()),
                {[this](std::string_view frame) { receive(link::decode_to_agent(frame)); },
                 [this](const std::string&) { has_ended = true; }}) {
    write_all(socket.get(), std::string(link::kGreeting).append(link::kVersion) + "\n");
  }

  void receive(const link::ToAgent& message) {
    if (const auto* request = std::get_if<link::Request>(&message)) requests.push_back(request->id);
    if (std::holds_alternative<link::Heartbeat>(message) && !is_frozen) send(link::Heartbeat{});
  }
  void send(const link::ToLauncher& message) { channel.send(link::encode(message)); }

  link::Channel channel;
  std::vector<link::RequestId> requests;
  bool is_frozen = false;
  bool has_ended = false;
};

struct FakeTransport final : Transport {
  explicit FakeTransport(EventLoop& loop) : timer(loop) {}
  std::string name() const override { return "fake"; }
  Timer timer;
};

struct FakeConnector final : Connector {
  using Connector::Connector;

  std::unique_ptr<Transport> start(const config::Host& host, Fd socket, Transport::OnEnd on_end,
                                   LoginPurpose) override {
    ++logins_tried;
    auto transport = std::make_unique<FakeTransport>(loop);
    agent_images.add({"/dev/null", kBuiltMachine});
    if (refusals.empty()) {
      agents[host.name] = std::make_unique<FakeAgent>(loop, std::move(socket));
      agents[host.name]->send(link::Hello{host.name});
    } else {
      transport->timer.start({}, [on_end, code = refusals.front()] { on_end({code, "refused"}); });
      refusals.pop_front();
    }
    return transport;
  }

  std::deque<Code> refusals;  // for the next logins
  int logins_tried = 0;
  std::map<std::string, std::unique_ptr<FakeAgent>> agents;
};

struct FakeHosts {
  void connect(const std::vector<std::string>& names, config::Seconds host_timeout = 60s,
               bool is_local = true) {
    ::signal(SIGPIPE, SIG_IGN);
    plan.host_timeout.value = host_timeout;
    for (const std::string& name : names)
      plan.hosts.push_back({.name = name, .is_local = is_local});
    connector.emplace(loop, children, console, plan);
    hosts.emplace(
        *connector, plan.hosts,
        HostSet::Handlers{
            .on_connected = [this](HostId, const link::Hello&) { ++connected; },
            .on_lost = [this](HostId host, const Problem& problem) { losses[host] = problem; }});
  }

  void run_until(const std::function<bool()>& holds) {
    const Clock::time_point deadline = Clock::now() + 30s;
    Timer poll(loop);
    while (!holds()) {
      REQUIRE(Clock::now() < deadline);
      poll.start(1ms, [this] { loop.stop(); });
      loop.run();
    }
  }

  FakeAgent& asked(const std::string& name, std::size_t requests = 1) {
    auto& agents = connector->agents;
    run_until([&] { return agents.contains(name) && agents[name]->requests.size() >= requests; });
    return *agents[name];
  }

  PendingRequest read_clock(HostId host, Clock::duration deadline = kNoDeadline) {
    return hosts->ask(host, link::ReadClock{}, deadline,
                      [this](const auto& result) { results.push_back(result); });
  }

  Code first_problem() {
    run_until([this] { return !results.empty(); });
    return results.front().problem.value().code;
  }

  EventLoop loop;
  Children children{loop};
  std::pair<Fd, Fd> front_end = make_socket_pair();
  Console console{loop, std::move(front_end.first)};
  config::Plan plan;
  std::optional<FakeConnector> connector;
  std::optional<HostSet> hosts;
  int connected = 0;
  std::map<HostId, Problem> losses;
  std::vector<Result<link::ClockRead>> results;
};

TEST_CASE_FIXTURE(FakeHosts, "requests wait for the agent, and replies find them in any order") {
  connect({"a"});
  std::map<int, std::int64_t> clocks;
  std::vector<PendingRequest> requests;
  for (const int index : {0, 1, 2}) {
    requests.push_back(
        hosts->ask(kFirst, link::ReadClock{}, kNoDeadline,
                   [&, index](const auto& result) { clocks[index] = result.reply.unix_ms; }));
  }
  FakeAgent& agent = asked("a", 3);
  requests[1].reset();
  for (const int index : {2, 1, 0})
    agent.send(link::Reply{agent.requests[index], link::ClockRead{100 + index}});
  run_until([&] { return clocks.contains(0); });
  CHECK(clocks == std::map<int, std::int64_t>{{0, 100}, {2, 102}});
  CHECK((*hosts)[kFirst].connection() == "fake");
}

TEST_CASE_FIXTURE(FakeHosts, "a request to several hosts gives each one's reply or problem") {
  connect({"a", "b", "c"});
  std::optional<Results<link::ClockRead>> all;
  const PendingRequest request = hosts->ask(hosts->ids(), link::ReadClock{}, kNoDeadline,
                                            [&](const auto& given) { all = given; });
  asked("a").send(link::Reply{asked("a").requests[0], link::ClockRead{7}});
  asked("b").send(link::Reply{asked("b").requests[0], Problem{Code::gpu_fault}});
  asked("c").channel.close();
  run_until([&] { return all.has_value(); });
  CHECK(all->at(kFirst).reply.unix_ms == 7);
  CHECK(all->at(kSecond).problem.value().code == Code::gpu_fault);
  CHECK(all->at(HostId{2}).problem.value().code == Code::link_lost);
  CHECK(losses.size() == 1);
}

TEST_CASE_FIXTURE(FakeHosts, "a request to no host is answered too") {
  connect({"a"});
  bool is_answered = false;
  const PendingRequest request = hosts->ask(std::vector<HostId>{}, link::ReadClock{}, kNoDeadline,
                                            [&](const auto&) { is_answered = true; });
  CHECK_FALSE(is_answered);
  run_until([&] { return is_answered; });
}

TEST_CASE_FIXTURE(FakeHosts, "a deadline ends the request and not the link") {
  connect({"a"});
  run_until([this] { return connected == 1; });
  const PendingRequest late = read_clock(kFirst, 10ms);
  CHECK(first_problem() == Code::no_answer);
  const PendingRequest next = read_clock(kFirst);
  FakeAgent& agent = asked("a", 2);
  for (const int index : {0, 1})
    agent.send(link::Reply{agent.requests[index], link::ClockRead{index}});
  run_until([this] { return results.size() >= 2; });
  CHECK(results[1].reply.unix_ms == 1);
  CHECK(losses.empty());
}

TEST_CASE_FIXTURE(FakeHosts, "a lost host fails its requests, and can be connected again") {
  connect({"a"}, 400ms);
  const PendingRequest request = read_clock(kFirst);
  FakeAgent& agent = asked("a");
  Code expected = Code::link_lost;
  SUBCASE("it gives a reply of the wrong kind") {
    agent.send(link::Reply{agent.requests[0], link::Probed{}});
  }
  SUBCASE("it reports a fault") { agent.send(link::Fault{{expected = Code::agent_failed}}); }
  SUBCASE("it falls silent") {
    agent.is_frozen = true;
    expected = Code::no_answer;
  }
  CHECK(first_problem() == expected);
  CHECK(losses.at(kFirst).code == expected);
  run_until([&] { return agent.has_ended; });

  results.clear();
  const PendingRequest too_late = read_clock(kFirst);
  CHECK(first_problem() == expected);
  hosts->reconnect(kFirst);
  run_until([this] { return connected == 2; });
}

TEST_CASE_FIXTURE(FakeHosts, "a dropped host fails its requests without being reported as lost") {
  connect({"a"});
  const PendingRequest request = read_clock(kFirst);
  asked("a");
  hosts->drop(kFirst);
  CHECK(first_problem() == Code::link_lost);
  CHECK(losses.empty());
}

TEST_CASE_FIXTURE(FakeHosts, "a login is tried again only while its problem may pass") {
  connect({"a"}, 60s, /*is_local=*/false);
  SUBCASE("a busy server") {
    connector->refusals = {Code::login_shed, Code::login_shed, Code::login_failed};
  }
  SUBCASE("a closed port") { connector->refusals = {Code::connection_refused}; }
  SUBCASE("a closed port of a host that is starting") {
    connector->refusals = {Code::name_unknown, Code::connection_refused, Code::login_failed};
  }
  const std::deque<Code> refusals = connector->refusals;
  run_until([this] { return !losses.empty(); });
  CHECK(losses.at(kFirst).code == refusals.back());
  CHECK(connector->logins_tried == std::ssize(refusals));
}

}  // namespace
}  // namespace platoon::launcher
