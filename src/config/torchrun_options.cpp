#include "config/torchrun_options.hpp"

namespace platoon::config {
namespace {

using enum Option::Takes;
using enum Option::Scope;

constexpr std::string_view kWorkerKinds[] = {"auto", "cpu", "gpu", "xpu"};
constexpr std::string_view kBackends[] = {"static", "c10d"};
constexpr std::string_view kStartMethods[] = {"spawn", "fork", "forkserver"};

// clang-format off
constexpr Option kTorchrunOptions[] = {
    {"nnodes", 0, one, once, "N", "Hosts, or MIN:MAX (1, or all of -H)"},
    {"nproc-per-node", 0, one, once, "N", "Workers on each host, or gpu, xpu, cpu, auto (1)", {},
     kWorkerKinds},
    {"standalone", 0, nothing, once, "", "Meet at a free port"},
    {"node-rank", 0, one, once, "N", "This host's number, if each starts its own"},
    {"master-addr", 0, one, once, "HOST", "Where rank 0 is (127.0.0.1)"},
    {"master-port", 0, one, once, "PORT", "Its port (a free one; 29500 in a copy)"},
    {"rdzv-backend", 0, one, once, "NAME", "c10d, or static (static)", {}, kBackends},
    {"rdzv-endpoint", 0, one, once, "HOST:PORT", "Where rank 0 is, and its port"},
    {"rdzv-id", 0, one, once, "ID", "The workers' TORCHELASTIC_RUN_ID"},
    {"rdzv-conf", 0, one, once, "KEY=VALUE,...", "Needless, but for is_host"},
    {"local-addr", 0, one, once, "HOST", "MASTER_ADDR of a job on one host"},
    {"max-restarts", 0, one, once, "N", "Restart the workers after a failure (0)"},
    {"role", 0, one, once, "NAME", "The workers' ROLE_NAME (default)"},
    {"module", 'm', nothing, once, "", "SCRIPT is a Python module"},
    {"no-python", 0, nothing, once, "", "SCRIPT is a program of its own"},
    {"run-path", 0, nothing, once, "", "SCRIPT is a Python file, whatever else is said"},
    {"log-dir", 0, one, once, "DIR", "Where logs go (PLATOON_LOGS)"},
    {"redirects", 'r', one, once, "STREAMS", "Keep these from the terminal (0)"},
    {"tee", 't', one, once, "STREAMS", "Print these despite --redirects (0)"},
    {"local-ranks-filter", 0, one, once, "N,...", "Print only these local ranks (all)"},
    {"virtual-local-rank", 0, nothing, once, "", "Each worker sees one GPU, with LOCAL_RANK 0"},
    {"numa-binding", 0, one, once, "node", "Bind workers to the cores near their GPU"},
    {"shutdown-timeout", 0, one, once, "N", "Seconds from SIGTERM to SIGKILL in a stop (30)"},
    {"signals-to-handle", 0, one, once, "NAME,...", "Needless"},
    {"monitor-interval", 0, one, once, "N", "Needless"},
    {"exit-barrier-timeout", 0, one, once, "N", "Needless"},
    {"start-method", 0, one, once, "NAME", "Needless", {}, kStartMethods},
    {"event-log-handler", 0, one, once, "NAME", "Needless; see events.jsonl in the logs"},
    {"log-line-prefix-template", 0, one, once, "TEXT", "Needless; each line has its host and rank"},
    {"logs-specs", 0, one, once, "default", "Needless; a plug-in is refused"},
    {"duplicate-stdout-filters", 0, one, once, "TEXT", "Refused; use platoon logs and grep"},
    {"duplicate-stderr-filters", 0, one, once, "TEXT", "Refused; use platoon logs and grep"},
    {"print-completion", 0, one, once, "SHELL", "Refused; see platoon help platoon"},
    {"help", 'h', nothing, once, "", "Print a short help"},
};
// clang-format on

}  // namespace

OptionTable torchrun_options() { return kTorchrunOptions; }

}  // namespace platoon::config
