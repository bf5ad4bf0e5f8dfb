// `platoon-launcher`, the original Platoon's name for `platoon run`.

#include "launcher/commands/commands.hpp"
#include "launcher/commands/common.hpp"
#include "launcher/commands/completion/completion.hpp"
#include "launcher/commands/internal_processes.hpp"

int main(int argc, char** argv) {
  using namespace platoon::launcher;
  if (const auto code = run_as_internal_process({argv + 1, argv + argc})) return *code;
  if (argc > 1 && argv[1] == kCompletionRequest) return complete("run", {argv + 2, argv + argc});
  return run_command(take_arguments(argc, argv));
}
