// Tests that a request whose connection breaks is carried out once, and answered.

#include "controller/redelivery.hpp"

#include <doctest/doctest.h>

namespace platoon::controller {
namespace {

using Kind = Envelope::Kind;

TEST_CASE("a request that comes twice is carried out once, and its reply is sent again") {
  Redelivery redelivery;
  CHECK(redelivery.receive("a", {Kind::message, 1}).is_for_registry);
  CHECK_FALSE(redelivery.receive("a", {Kind::message, 1}).is_for_registry);
  CHECK(redelivery.receive("a", {Kind::probe, 1}).envelope->kind == Kind::pending);
  CHECK(redelivery.receive("b", {Kind::message, 1}).is_for_registry);

  CHECK(redelivery.remember({.peer = "a"}).number == 1);
  CHECK(redelivery.receive("a", {Kind::probe, 1}).envelope->kind == Kind::repeat);
  const Redelivery::Decision again = redelivery.receive("a", {Kind::message, 1});
  CHECK_FALSE(again.is_for_registry);
  CHECK(again.answer.has_value());
}

TEST_CASE("a request that was lost is asked for, and one that is overtaken is ignored") {
  Redelivery redelivery;
  redelivery.receive("a", {Kind::message, 1});
  redelivery.remember({.peer = "a"});
  CHECK(redelivery.receive("a", {Kind::probe, 2}).envelope->kind == Kind::repeat);
  CHECK_FALSE(redelivery.receive("a", {Kind::withdraw, 2}).is_for_registry);
  CHECK(redelivery.receive("a", {Kind::message, 2}).is_for_registry);
  CHECK(redelivery.receive("a", {Kind::withdraw, 2}).is_for_registry);

  const Redelivery::Decision stale = redelivery.receive("a", {Kind::message, 1});
  CHECK_FALSE((stale.is_for_registry || stale.envelope));
}

}  // namespace
}  // namespace platoon::controller
