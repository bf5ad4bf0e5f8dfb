#include "launcher/terminal/bar_rows.hpp"

#include <random>

#include <doctest/doctest.h>

#include "base/text.hpp"

namespace platoon::launcher {
namespace {

// The final text, then '|' and the bars, then '|' and what the stream's end adds.
std::string played(std::string_view bytes, std::size_t piece = std::string::npos) {
  BarRows rows;
  std::string text;
  while (!bytes.empty()) {
    text += rows.feed(bytes.substr(0, piece));
    bytes.remove_prefix(std::min(piece, bytes.size()));
  }
  const std::vector<std::string_view> bars = rows.bars();
  text += "|" + join(std::vector<std::string>(bars.begin(), bars.end()), ",") + "|";
  return text + rows.finish();
}

TEST_CASE("lines pass, and an unfinished one is no bar") {
  CHECK(played("a\n\nb\r\nc") == "a\n\nb\n||c\n");
}

TEST_CASE("a bar is its last drawing, whichever side the return is on") {
  CHECK(played("\r1%\r22%") == "|22%|22%\n");
  CHECK(played("1%\r22%\r") == "|22%|22%\n");
  CHECK(played("\r1%\r100%\nnext\n") == "100%\nnext\n||");
}

TEST_CASE("a bar that is wiped leaves nothing") {
  CHECK(played("\r50%\r   \r") == "||");
  CHECK(played("\r50%\r\033[K") == "||");
  CHECK(played("\r50%\r   \rloss\n") == "loss\n||");
}

TEST_CASE("nested bars each keep their row") {
  CHECK(played("\router 0\n\rinner 0\033[A\router 1\n\rinner 1\033[A") ==
        "outer 0\n|outer 1,inner 1|outer 1\ninner 1\n");
}

TEST_CASE("colours stay, and what would move the cursor goes") {
  CHECK(played("\033[2J\033[5;5H\033[31mred\033[0m\n") == "\033[31mred\033[0m\n||");
  CHECK(played("né\b\bok\n") == "ok\n||");
}

TEST_CASE("a prompt is given up, and a bar is not") {
  BarRows rows;
  rows.feed("(Pdb) ");
  CHECK(rows.take_unfinished() == "(Pdb) ");
  rows.feed("\r5%");
  CHECK(rows.take_unfinished().empty());
}

TEST_CASE("a long line comes out whole") {
  const std::string line(100000, 'x');
  CHECK(played(line + "\n", 1000) == line + "\n||");
}

TEST_CASE("drawings that are covered are dropped") {
  CHECK(without_overdrawn_bars("a\n0%\r1%\r2%\r3%\r\nb\r") == "a\n0%\r3%\r\nb\r");
  CHECK(without_overdrawn_bars("\ra\n\rb\033[A\rc") == "\ra\n\rb\033[A\rc");
}

TEST_CASE("where the bytes are cut makes no difference, and no return gets through") {
  const char* const parts[] = {"a",      "bb",      " ",      "\n",      "\r",   "\b",
                               "\033[A", "\033[3A", "\033[K", "\033[1m", "\033", "é"};
  std::mt19937 random(9);
  for (int round = 0; round < 2000; ++round) {
    std::string bytes;
    for (int count = 0; count < 30; ++count) bytes += parts[random() % std::size(parts)];
    const std::string whole = played(bytes);
    REQUIRE(played(bytes, 1 + random() % 5) == whole);
    REQUIRE(whole.find_first_of("\r\b") == std::string::npos);
  }
}

}  // namespace
}  // namespace platoon::launcher
