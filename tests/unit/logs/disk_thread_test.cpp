// Tests the thread that keeps a disk from blocking its caller.

#include "launcher/disk_thread.hpp"

#include <future>
#include <string>

#include <doctest/doctest.h>

namespace platoon::launcher {
namespace {

// Only ever reached by a hang.
constexpr std::chrono::minutes kPatience{2};
constexpr std::chrono::milliseconds kBriefly{20};

TEST_CASE("tasks wait behind one that blocks, and then run in order") {
  DiskThread disk;
  std::promise<void> entered;
  std::promise<void> back;
  std::string order;
  disk.post([&] {
    entered.set_value();
    back.get_future().wait();
    order += "a";
  });
  entered.get_future().wait();
  disk.post([&order] { order += "b"; }, 1000);
  CHECK(!disk.wait(kBriefly));
  CHECK(disk.stall() >= kBriefly);
  CHECK(disk.queued_bytes() >= 1000);
  CHECK(!disk.ask(kBriefly, [] { return 1; }));
  CHECK(disk.posted() - disk.done() == 2);

  back.set_value();
  REQUIRE(disk.wait(kPatience));
  CHECK(order == "ab");
  CHECK(disk.queued_bytes() == 0);
  CHECK(disk.ask(kPatience, [] { return 1; }) == 1);
}

TEST_CASE("a blocked thread does not hold up its owner's end, and still does its tasks") {
  const auto back = std::make_shared<std::promise<void>>();
  const auto written = std::make_shared<std::promise<void>>();
  {
    DiskThread disk;
    disk.post([back] { back->get_future().wait(); });
    disk.post([written] { written->set_value(); });
  }
  back->set_value();
  CHECK(written->get_future().wait_for(kPatience) == std::future_status::ready);
}

}  // namespace
}  // namespace platoon::launcher
