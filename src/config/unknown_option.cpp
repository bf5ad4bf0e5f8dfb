#include "config/unknown_option.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "base/text.hpp"
#include "config/error.hpp"
#include "config/messages.hpp"
#include "config/torchrun_options.hpp"

namespace platoon::config {
namespace {

// Options of torchrun, mpirun, srun, DeepSpeed, Accelerate and Horovod, and of ps, tail and kill.
struct ForeignOption {
  std::string_view names;   // separated by spaces, each as bare_name gives it
  std::string_view option;  // only commands that have this option of ours give the advice
  std::string_view advice;
};

constexpr ForeignOption kForeignOptions[] = {
    {"nproc-per-node nproc num-gpus num-accelerators npernode ppn ntasks-per-node gpus-per-node",
     "per-host", "did you mean -n?"},
    {"np num-proc num-processes ntasks world-size", "per-host",
     "did you mean -n? It counts the workers on each host, not in all"},
    {"gpu-ids", "devices", "did you mean -D or -n? Without them, each GPU gets a worker"},
    {"nnodes num-nodes num-machines nodes", "hosts",
     "name the hosts instead, as in -H a,b; inside an allocation, leave it out"},
    {"nodelist include", "hosts", "did you mean --hosts?"},
    {"machinefile", "hostfile", "did you mean --hostfile?"},
    {"node-rank machine-rank", "hosts",
     "leave it out: one launcher starts the workers on all the hosts of -H"},
    {"master-addr master-port main-process-ip main-process-port rdzv-backend rdzv-endpoint rdzv-id "
     "rdzv-conf standalone local-addr",
     "hosts", "leave it out: Platoon picks the address and port where the workers meet"},
    {"oversubscribe allow-run-as-root tag-output label use-env no-python no-local-rank multi-gpu",
     "hosts", "leave it out: Platoon needs no such option"},
    {"x export genv", "env",
     "did you mean -e NAME=VALUE? The workers already get the launcher's environment"},
    {"mca", "env", "give Open MPI's parameters as -e OMPI_MCA_name=value"},
    {"m module", "hosts", "to run a module, end with -- python -m MODULE"},
    {"ssh-port", "hosts", "give the port with the host, as in -H ssh://name:2222"},
    {"wdir wd chdir", "workdir", "did you mean --workdir?"},
    {"bind-to cpu-bind map-by numa-binding bind-cores-to-rank", "bind", "did you mean --bind?"},
    {"network-interface iface", "network", "did you mean --network?"},
    {"job-name", "name", "did you mean --name?"},
    {"output output-filename", "log-dir", "did you mean --log-dir?"},
    {"local-ranks-filter tee", "show", "did you mean --show?"},
    {"background daemon", "detach", "did you mean --detach?"},
    {"d", "detach", "did you mean --detach, or -D for devices?"},
    {"f force 9 kill", "now", "did you mean --now?"},
    {"v V", "version", "did you mean --version?"},
    {"f follow w", "watch", "did you mean --watch?"},
    {"a", "all", "did you mean --all?"},
    {"watch", "follow", "did you mean --follow?"},
    {"n lines", "tail", "did you mean --tail?"},
    {"r show", "rank", "did you mean --rank?"},
    {"dtype datatype", "type", "did you mean --type?"},
};

std::string_view advice_on_foreign_option(std::string_view typed, OptionTable known) {
  for (const ForeignOption& foreign : kForeignOptions) {
    if (find_option(foreign.option, known) != nullptr &&
        std::ranges::count(split(foreign.names, ' '), bare_name(typed)) > 0) {
      return foreign.advice;
    }
  }
  return "";
}

std::string nearest_option(std::string_view typed, OptionTable known) {
  const std::string bare = bare_name(typed);
  std::vector<std::string> names;
  for (const Option& option : known) {
    if (to_lower(bare) == to_lower({&option.letter, 1})) return {'-', option.letter};
    names.emplace_back(option.name);
    if (option.has_no_form()) names.push_back(fmt::format("no-{}", option.name));
  }
  const std::string name = nearest(bare, names);
  return name.empty() ? "" : "--" + name;
}

}  // namespace

std::string bare_name(std::string_view flag) {
  std::string name(flag.substr(std::min(flag.find_first_not_of('-'), flag.size())));
  std::ranges::replace(name, '_', '-');
  return name;
}

bool is_foreign_option(std::string_view typed, OptionTable known) {
  return !advice_on_foreign_option(typed, known).empty();
}

void reject_option(std::string_view typed, OptionTable known, std::string_view advice) {
  std::string help(advice_on_foreign_option(typed, known));
  if (help.empty()) {
    const std::string meant = nearest_option(typed, known);
    help = meant.empty() ? std::string(advice) : fmt::format("did you mean {}?", meant);
  }
  if (find_option("hosts", known) != nullptr && typed.starts_with("--") &&
      find_option(bare_name(typed), torchrun_options()) != nullptr) {
    help += " (`platoon torchrun` takes torchrun's options)";
  }
  throw Error(fmt::format("unknown option {}; {}", quote(typed), help));
}

}  // namespace platoon::config
