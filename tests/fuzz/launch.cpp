#include "base/fd.hpp"
#include "base/text.hpp"
#include "config/error.hpp"
#include "config/planning/describe.hpp"
#include "config/planning/load.hpp"
#include "fuzz/targets.hpp"

namespace platoon::fuzz {
namespace {

// No file lies below it, so a relative path leads nowhere.
constexpr const char* kNoFolder = "/dev/null";

std::string path_of(const Fd& file) { return "/proc/self/fd/" + std::to_string(file.get()); }

// Other schedulers' variables would have the launch run their tools.
bool is_fuzzed_variable(std::string_view word) {
  return word.starts_with("PLATOON_") || word.starts_with("PET_") || word.starts_with("SLURM_");
}

void plan_launch(const config::LaunchContext& context) {
  const auto [action, plan, sweep] = config::load(context, [](const std::string&) {});
  using enum config::Invocation::Action;
  if (action == help || action == version) return;
  config::describe_as_table(plan, sweep);
  if (sweep.runs.size() < 100) config::describe_as_json(plan, sweep);
  if (sweep.runs.empty()) return;
  require(sweep.runs.back().values.size() == sweep.names.size());
  const std::string name = config::plan_of_run(plan, sweep, sweep.runs.back()).name.value;
  require(!name.empty() && name.find('/') == std::string::npos);
}

// Zero bytes part the input into the verb, an rc file, the file that the argument FILE stands for,
// and then variables and arguments. Its slashes are dropped, so that it can name no other file.
void run_launch(std::string_view input) {
  std::string text(input);
  std::erase(text, '/');
  const std::vector<std::string> parts = split(text, '\0');
  if (parts.size() < 3) return;
  const Fd rc_file = memory_file_of(parts[1]);
  const Fd file = memory_file_of(parts[2]);
  config::LaunchContext context{
      .environment = {{"HOME", kNoFolder}, {"PLATOONRC", path_of(rc_file)}},
      .working_folder = kNoFolder,
      .host_name = "head",
      .verb = static_cast<config::Verb>(parts[0][0] & 3)};
  for (auto word = parts.begin() + 3; word != parts.end(); ++word) {
    const std::size_t equals = word->find('=');
    if (is_fuzzed_variable(*word) && equals != std::string::npos) {
      context.environment[word->substr(0, equals)] = word->substr(equals + 1);
    } else {
      context.arguments.push_back(*word == "FILE" ? path_of(file) : *word);
    }
  }
  try {
    plan_launch(context);
  } catch (const config::Error& error) {
    require(*error.what() != '\0');
  }
}

std::vector<std::string> launch_examples() {
  const auto launch = [](config::Verb verb, const std::string& rc_file, const std::string& file,
                         std::string_view line) {
    const std::string zero(1, '\0');
    return join(
        {std::to_string(static_cast<int>(verb)), rc_file, file, join(split(line, ' '), zero)},
        zero);
  };
  using enum config::Verb;
  return {
      launch(run,
             "[DEFAULT]\nx = b\n[platoon]\nhosts: a, # one\n  %(x)s\ngrace = 5s\n"
             "[devices]\na = cuda0,cuda1\n[env b]\nA = %(user)s\n",
             "", "PLATOON_MAX_RESTARTS=2 lstm --ports 7000-7100 --show 0-1 -e B=c"),
      launch(run, "", "set -e\nif a; then b; fi\ntorchrun --nnodes=2 t.py \"$@\"\n",
             "-n 2 --time-limit 1h --fetch out -- bash FILE"),
      launch(
          run, "", "",
          "SLURM_JOB_ID=1 SLURM_JOB_NODELIST=n[1-2] SLURM_TASKS_PER_NODE=2(x2) -- mpirun -n 2 a"),
      launch(submit, "", "", "-H a b --gpus 2 --after 1f0c --name a -- python t.py"),
      launch(sweep, "", "lr;net\r\n0,1;\"a;\"\"b\"\n2;c\n",
             "--table FILE --each s=08..10,x --name {net} -e S={s} -- t {lr}"),
      launch(torchrun, "", "", "PET_MAX_RESTARTS=1 --standalone --nproc_per_node=2 -t 0:1 -m t -x"),
      launch(
          torchrun, "", "",
          "--nnodes 1:2 --rdzv-backend=c10d --rdzv-endpoint [::1]:29400 --rdzv-conf is_host=1 t")};
}

}  // namespace

Target launch_target() { return {run_launch, launch_examples}; }

}  // namespace platoon::fuzz
