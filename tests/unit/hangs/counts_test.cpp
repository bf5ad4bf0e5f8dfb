// Tests the reading of RAS's replies, in the forms that NCCL's manual gives, and of pickles.

#include <doctest/doctest.h>

#include "stacks/flight_recorder.hpp"
#include "stacks/pickle.hpp"
#include "stacks/ras.hpp"

namespace platoon::stacks {
namespace {

using namespace std::string_literals;
using Counts = std::vector<link::CollectiveCount>;

TEST_CASE("RAS's JSON gives each rank's count, and a missing rank has none") {
  const std::string reply = R"(SERVER PROTOCOL 2
OK
OK
{
  "nccl_version": "2.29.1",
  "communicators": [{
    "hash": "0xae", "secondary_hash": "0xb7:0xb8", "size": 2,
    "ranks": [{"rank": 0, "host": "10.0.0.1", "pid": 44, "status": {"init_state": 0},
               "collective_counts": {"Broadcast": 2, "Reduce": 0, "AllReduce": 40}}],
    "missing_ranks": [{"rank": 1, "host": "10.0.0.1", "pid": 45, "status": {"unresponsive": true}}]
  }],
  "ras": {"collection_time_sec": 0.000, "timeouts_count": 0}
}
)";
  CHECK(counts_in_ras_reply(reply) == Counts{{"0xae0xb7:0xb8", "10.0.0.1", 44, 42}});
  CHECK(counts_in_ras_reply(reply.substr(0, 200)).empty());
}

TEST_CASE("RAS's text gives the counts of the ranks that are in the minority") {
  const Counts counts = counts_in_ras_reply(R"(ERROR: Unknown command SET FORMAT json
Warnings
========

#0-0 (27a0) MISMATCH
  Communicator ranks have different collective operation counts
  7 ranks have launched up to operation 50
  1 rank has launched up to operation 49
  Rank 2 -- GPU 2 managed by process 74 on node 10.0.0.2

#1-0 (9e17) MISMATCH
  Communicator ranks have different status
  Rank 0 -- GPU 0 managed by process 85 on node 10.0.0.1
)");
  REQUIRE(counts.size() == 3);
  CHECK(counts[0] == link::CollectiveCount{counts[2].group, "", 0, 50});
  CHECK(counts[2] == link::CollectiveCount{counts[0].group, "10.0.0.2", 74, 49});
}

TEST_CASE("a pickle is read only as far as it is plain data") {
  CHECK(unpickle("\x80\x02}(X\1\0\0\0aq\0](K\1M\0\1h\0N\x86"
                 "eu."s)
            .dump() == R"({"a":[1,256,["a",null]]})");
  CHECK_THROWS(unpickle("cos\nsystem\n."));
  CHECK_THROWS(unpickle("N" + std::string(100, '\x85') + "."));
  CHECK(counts_in_dump("\x80\x02}(", 1).empty());
}

}  // namespace
}  // namespace platoon::stacks
