#include "fuzz/targets.hpp"
#include "launcher/hangs/stacks_text.hpp"
#include "stacks/flight_recorder.hpp"
#include "stacks/ras.hpp"

namespace platoon::fuzz {
namespace {

void run_stacks(std::string_view input) {
  stacks::counts_in_dump(input, 1);
  stacks::counts_in_ras_reply(std::string(input));
  launcher::position_of({{.threads = {{.frames = launcher::frames_in_traceback(input)}}}}).place();
  if (const auto merged = launcher::merged_stacks_from_json(input)) {
    require(launcher::as_text(*merged, {}).find('\033') == std::string::npos);
  }
}

std::vector<std::string> stacks_examples() {
  using namespace std::string_literals;
  return {
      "\x80\x02}(X\7\0\0\0entriesq\0]((K\1h\0\x86t}eu."s,
      R"(OK
{"communicators":[{"hash":"1","ranks":[{"host":"h","pid":1,"collective_counts":{"Reduce":2}}]}]})",
      "#0-0\nCommunicator ranks have\n2 launched up to operation 4\nmanaged by process 3 on node h",
      "Traceback (most recent call last):\n  File \"a.py\", line 1, in f\n",
      R"({"blamed":[1],"stacks":[{"ranks":[1],"hosts":["h"],"frames":[{"own":true}]}]})"};
}

}  // namespace

Target stacks_target() { return {run_stacks, stacks_examples}; }

}  // namespace platoon::fuzz
