// When a sweep counts as failing for one reason.

#include "launcher/queue/early_stop.hpp"

#include <doctest/doctest.h>

namespace platoon::launcher {
namespace {

RunStatus failed_run(int number, const std::string& last_line = "no module named tourch") {
  return {.number = number, .state = "failed", .exit = {.code = 1}, .last_line = last_line};
}

// Runs 1 to `count` start together, and all but the first fail alike.
EarlyStop with_one_left_of(int count) {
  EarlyStop stop;
  for (int number = 1; number <= count; ++number) stop.note_start(number);
  for (int number = 2; number <= count; ++number) stop.note_end(failed_run(number));
  return stop;
}

TEST_CASE("a sweep stops after five runs that fail alike but for their values and numbers") {
  EarlyStop stop;
  int number = 0;
  for (const std::string model : {"vit", "bert", "gpt", "llama", "unet"}) {
    CHECK(!stop.is_suspect());
    stop.note_start(++number);
    RunStatus run = failed_run(number, "pid " + std::to_string(97 + number) + ": no file " + model);
    run.values["model"] = model;
    stop.note_end(run);
  }
  CHECK(stop.is_due());
  CHECK(stop.failures() == 5);
}

TEST_CASE("a sweep waits for all of its first wave, and for no later run") {
  EarlyStop stop = with_one_left_of(6);
  stop.note_start(7);
  CHECK(stop.is_suspect());
  CHECK(!stop.is_due());
  SUBCASE("which fails") { stop.note_end(failed_run(1)); }
  SUBCASE("which the user stops") { stop.forget(1); }
  CHECK(stop.is_due());
}

TEST_CASE("one run that ends otherwise keeps a sweep going for good") {
  EarlyStop stop = with_one_left_of(6);
  RunStatus other = failed_run(1);
  SUBCASE("success") { other.state = "succeeded"; }
  SUBCASE("another code") { other.exit.code = 2; }
  SUBCASE("a signal") { other.exit = {.signal = "SIGKILL"}; }
  SUBCASE("another message") { other.last_line = "out of memory"; }
  stop.note_end(other);
  for (int number = 7; number < 20; ++number) stop.note_end(failed_run(number));
  CHECK(!stop.is_suspect());
}

}  // namespace
}  // namespace platoon::launcher
