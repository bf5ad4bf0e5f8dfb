#include <chrono>
#include <ctime>
#include <future>

#include <doctest/doctest.h>

#include "base/wire.hpp"
#include "controller/client.hpp"
#include "controller/registry.hpp"
#include "controller/server.hpp"

// ThreadSanitizer cannot see the order that the lock-free queues inside libzmq give to messages.
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_suppressions() {
  return "race:libzmq.so\nrace:libsodium.so";  // which decrypts them
}

namespace platoon::controller {
namespace {

using doctest::Contains;

std::vector<JobHost> three_hosts() { return {{"a", 1}, {"b", 2}, {"c", 4}}; }

// A registry of three ranks, whose answers read "PEER:VALUE " or "PEER!REASON ".
struct Asking {
  static std::string show(const Answers& answers) {
    std::string text;
    for (const auto& [peer, reply, payload] : answers) {
      const auto* refusal = std::get_if<Refused>(&reply);
      text += peer;
      text += refusal != nullptr ? "!" + refusal->reason : ":" + std::get<Done>(reply).value;
      text += " ";
    }
    return text;
  }

  std::string send(const ControllerRequest& request) {
    return show(registry.handle(std::to_string(request.local_rank), wire::encode(request)));
  }
  std::string ask(int rank, RequestBody body) {
    return send({.job_id = "job", .attempt = 1, .local_rank = rank, .body = std::move(body)});
  }

  Registry registry{"job", 1, {{"a", 3}}};
};

TEST_CASE_FIXTURE(Asking, "readers wait for a key, which is written once") {
  CHECK(ask(1, Get{"key", 0}).empty());
  CHECK(ask(2, Get{"key", 0}).empty());
  CHECK(ask(0, Put{"other", "x"}) == "0: ");
  CHECK(ask(0, Put{"key", "value"}) == "0: 1:value 2:value ");
  CHECK(ask(0, Put{"key", "again"}) == "0!the key 'key' has already been written ");
  CHECK(ask(1, Get{"key", 0}) == "1:value ");
}

TEST_CASE_FIXTURE(Asking, "a barrier opens when every rank has come to it, and can be used again") {
  CHECK(ask(1, Barrier{"elsewhere"}).empty());
  for (int round = 0; round < 2; ++round) {
    CHECK(ask(2, Barrier{"b"}).empty());
    CHECK(ask(0, Barrier{"b"}).empty());
    CHECK(ask(0, Barrier{"b"}) == "0!rank 0 already waits at the barrier 'b' ");
    CHECK(ask(1, Barrier{"b"}) == "0: 1: 2: ");
  }
}

TEST_CASE_FIXTURE(Asking, "a rank's end fails just those who wait for it") {
  const std::string ended = "!rank 2 on a ended while others were waiting for it ";
  ask(2, Put{"left", "behind"});
  ask(0, Get{"never", 2});
  ask(0, Get{"later", 1});
  ask(1, Barrier{"b"});
  CHECK(show(registry.rank_ended(2)) == "0" + ended + "1" + ended);
  CHECK(ask(1, Get{"never", 2}) == "1" + ended);
  CHECK(ask(1, Barrier{"b"}) == "1" + ended);
  CHECK(ask(1, Get{"left", 2}) == "1:behind ");
  CHECK(ask(1, Put{"later", "x"}) == "1: 0:x ");
}

TEST_CASE_FIXTURE(Asking, "requests of another version, job, attempt or worker are refused") {
  CHECK(send({kVersion + 1, "job", 1}).find("different versions") != std::string::npos);
  CHECK(send({kVersion, "other", 1}) == "0!this controller serves another job ");
  CHECK(send({kVersion, "job", 0}) == "0!this worker's attempt is over ");
  CHECK(send({kVersion, "job", 1, 1, 0}) == "0!the job has no such worker ");
  CHECK(ask(3, Join{}) == "3!the job has no such worker ");
  CHECK(ask(-1, Join{}) == "-1!the job has no such worker ");
  CHECK(show(registry.handle("0", "")) == "0!a message is cut short ");
}

// A real server. Host 0 reaches it over ipc, the others over loopback with CURVE.
struct Serving {
  Ticket ticket(int host) const {
    Ticket made = server.ticket_for(host, host == 0 ? "" : "127.0.0.1");
    made.connect_timeout_ms = 120'000;
    return made;
  }

  Server server{{.job_id = "job",
                 .hosts = three_hosts(),
                 .listens_on_tcp = true,
                 .on_fault = [](const std::string& fault) { FAIL_CHECK(fault); }}};
};

void never_cancel() {}

TEST_CASE_FIXTURE(Serving, "seven workers get their ranks, meet, and read each other's keys") {
  const auto work = [this](int host, int local_rank) {
    Client client(ticket(host), local_rank, never_cancel);
    const int rank = client.welcome().rank;
    client.put(std::to_string(rank), std::string(rank, '\0'));
    client.barrier("written");
    const int next = (rank + 1) % 7;
    return std::pair(rank, client.get(std::to_string(next), next).value());
  };
  std::vector<std::future<std::pair<int, std::string>>> workers;
  for (int host = 0; host < 3; ++host) {
    for (int local_rank = 0; local_rank < three_hosts()[host].workers; ++local_rank) {
      workers.push_back(std::async(std::launch::async, work, host, local_rank));
    }
  }
  for (int rank = 0; rank < 7; ++rank) {
    CHECK(workers[rank].get() == std::pair(rank, std::string((rank + 1) % 7, '\0')));
  }
  CHECK(Client(ticket(2), 3, never_cancel, Greet{}).welcome().rank == 6);
  CHECK(Client(ticket(2), 3, never_cancel).welcome().earlier_joins == 1);
}

TEST_CASE_FIXTURE(Serving, "a worker with another job's key is refused, over ipc and over CURVE") {
  const Serving other_job;
  for (const int host : {0, 1}) {
    Ticket stranger = ticket(host);
    CAPTURE(stranger.endpoint);
    CHECK(stranger.endpoint.starts_with(host == 0 ? "ipc://" : "tcp://"));
    stranger.worker_key = other_job.ticket(host).worker_key;
    stranger.worker_secret = other_job.ticket(host).worker_secret;
    CHECK_THROWS_WITH(Client(stranger, 0, never_cancel), Contains("refused this worker's key"));
    CHECK(Client(ticket(host), 0, never_cancel).welcome().earlier_joins == 0);
  }
}

TEST_CASE_FIXTURE(Serving, "a worker does not join a controller that has another key") {
  Ticket misled = Serving().ticket(1);
  misled.endpoint = ticket(1).endpoint;
  misled.connect_timeout_ms = 200;
  CHECK_THROWS_WITH(Client(misled, 0, never_cancel), Contains("no answer from the controller at"));
}

TEST_CASE_FIXTURE(Serving, "a wait ends when the rank that it needs does") {
  Client client(ticket(1), 0, never_cancel);
  auto waiting = std::async(std::launch::async, [&] { return client.get("never", 6); });
  client.put("meanwhile", "another thread is served");
  server.rank_ended(6);
  CHECK_THROWS_WITH(waiting.get(), "rank 6 on c ended while others were waiting for it");
}

TEST_CASE_FIXTURE(Serving, "the late answer to a cancelled call reaches no other") {
  bool cancel = false;
  Client client(ticket(0), 0, [&] {
    if (std::exchange(cancel, false)) throw std::runtime_error("cancelled");
  });
  cancel = true;
  CHECK_THROWS_WITH(client.get("first", 0), "cancelled");
  client.put("first", "late");
  client.put("second", "wanted");
  CHECK(client.get("second", 0) == "wanted");
  CHECK_THROWS_WITH(client.put("large", std::string(kMaxMessageBytes, 'x')), Contains("16 MiB"));
}

TEST_CASE_FIXTURE(Serving, "neither side uses the processor while a worker waits") {
  // Waiting on purpose: a loop that spins would use a good share of this time, even under load.
  // It is measured between the client's checks, since an emulator takes long over the request and
  // the exception.
  constexpr std::size_t kChecks = 12;
  struct Moment {
    std::clock_t used = std::clock();
    std::chrono::steady_clock::time_point time = std::chrono::steady_clock::now();
  };
  std::vector<Moment> checks;
  bool is_waiting = false;
  Client client(ticket(1), 0, [&] {
    if (!is_waiting) return;
    checks.emplace_back();
    if (checks.size() == kChecks) throw std::runtime_error("enough");
  });
  is_waiting = true;
  CHECK_THROWS_WITH(client.barrier("alone"), "enough");
  const Moment& first = checks.at(1);
  const Moment& last = checks.at(kChecks - 1);
  const std::chrono::duration<double> waited = last.time - first.time;
  CHECK(waited.count() > 0.1);
  CHECK(static_cast<double>(last.used - first.used) / CLOCKS_PER_SEC < waited.count() / 20);
}

}  // namespace
}  // namespace platoon::controller
