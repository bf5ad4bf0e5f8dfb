#include "launcher/job/frameworks/mpi_world.hpp"

#include <doctest/doctest.h>

#include "base/wire.hpp"
#include "link/frames.hpp"

namespace platoon::launcher {
namespace {

// Three hosts of one rank each. Their ids differ from their places, as after a spare has come in.
struct Job {
  Job() { world.expect_every_rank(); }

  Roster roster{
      .hosts = {{.id = HostId{3}, .first_rank = 0, .workers = 1},
                {.id = HostId{1}, .first_rank = 1, .workers = 1},
                {.id = HostId{2}, .first_rank = 2, .workers = 1}},
      .processes = {
          {ProcessId{0}, HostId{3}}, {ProcessId{1}, HostId{1}}, {ProcessId{2}, HostId{2}}}};
  std::map<int, std::vector<link::Fenced>> sent;
  std::vector<Failure> failures;
  MpiWorld world{
      roster,
      {[this](HostId host, const link::Fenced& piece) { sent[number_of(host)].push_back(piece); },
       [this](const Failure& failure) { failures.push_back(failure); }, [](const std::string&) {}}};
};

TEST_CASE_FIXTURE(Job, "a fence of some hosts passes one of all") {
  world.receive(HostId{3}, {link::Fence{"all", {}, "x"}});
  world.receive(HostId{3}, {link::Fence{"some", {0, 2}, "a"}});
  CHECK(sent.empty());
  world.receive(HostId{2}, {link::Fence{"some", {0, 2}, "b"}});
  REQUIRE(sent.size() == 2);
  for (const int host : {3, 2}) {
    CHECK(wire::encode(sent.at(host)) ==
          wire::encode(std::vector{link::Fenced{"some", "ba", true}}));
  }
}

TEST_CASE_FIXTURE(Job, "shares that outgrow a frame come in pieces") {
  const std::string share(link::kMaxFenceShare, 'x');
  for (const int host : {1, 2, 3}) world.receive(HostId{host}, {link::Fence{"all", {}, share}});
  std::size_t bytes = 0;
  for (const link::Fenced& piece : sent.at(1)) {
    CHECK(wire::encode(piece).size() < link::kMaxFrameBytes);
    CHECK(piece.is_last == (&piece == &sent.at(1).back()));
    bytes += piece.shares.size();
  }
  CHECK(bytes == 3 * share.size());
}

TEST_CASE_FIXTURE(Job, "a rank that has left fails once another starts MPI") {
  world.rank_succeeded(0);
  CHECK(failures.empty());
  world.receive(HostId{1}, {link::MpiStarted{1}});
  world.receive(HostId{2}, {link::MpiStarted{2}});
  REQUIRE(failures.size() == 1);
  CHECK(failures[0].process == ProcessId{0});
  CHECK(failures[0].host == HostId{3});
}

TEST_CASE_FIXTURE(Job, "an agent speaks only of its own ranks and fences") {
  CHECK_THROWS_AS(world.receive(HostId{1}, {link::MpiAborted{0}}), wire::Malformed);
  CHECK_THROWS_AS(world.receive(HostId{1}, {link::MpiFinalized{3}}), wire::Malformed);
  CHECK_THROWS_AS(world.receive(HostId{1}, {link::Fence{"some", {0, 2}}}), wire::Malformed);
  CHECK_THROWS_AS(world.receive(HostId{0}, {link::Fence{"all"}}), wire::Malformed);
}

}  // namespace
}  // namespace platoon::launcher
