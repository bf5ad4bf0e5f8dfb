#include "collectives/ucx/library.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <utility>

#include <fmt/core.h>
#include <platoon/error.hpp>

#include "base/rdma.hpp"

namespace platoon::collectives::ucx {
namespace {

constexpr std::pair<const char*, const char*> kDefaults[] = {
    // The process is the user's: no signal handlers, patched allocators or words on its output.
    {"UCX_HANDLE_ERRORS", "none"},
    {"UCX_ERROR_SIGNALS", ""},
    {"UCX_DEBUG_SIGNO", "0"},
    {"UCX_MEM_EVENTS", "no"},
    {"UCX_MEM_MMAP_HOOK_MODE", "none"},
    {"UCX_MEM_CUDA_HOOK_MODE", "none"},
    {"UCX_MEM_MALLOC_HOOKS", "no"},
    {"UCX_MEM_MALLOC_RELOC", "no"},
    {"UCX_MEMTYPE_CACHE", "no"},
    {"UCX_VFS_ENABLE", "no"},
    {"UCX_LOG_FILE", "stderr"},
    // After a failure it would warn of every message left unread.
    {"UCX_LOG_LEVEL", "error"},
    // Which of these settings a version of UCX knows varies.
    {"UCX_WARN_UNUSED_ENV_VARS", "no"},
    // Only the job says which workers share a host. UCX would take two containers for one.
    {"UCX_TLS", "^sm"},
};

template <class Function>
void find(void* handle, const char* name, Function& function) {
  function = reinterpret_cast<Function>(::dlsym(handle, name));
  if (function == nullptr) {
    throw Error(fmt::format("this host's UCX has no {}; install UCX 1.10 or later", name));
  }
}

UcxLibrary load() {
  void* handle = ::dlopen("libucp.so.0", RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    throw Error(fmt::format("a job on several hosts needs UCX ({}); install it (Debian: libucx0)",
                            ::dlerror()));
  }
  UcxLibrary library{};
#define PLATOON_FIND(name) find(handle, #name, library.name);
  PLATOON_UCX_FUNCTIONS(PLATOON_FIND)
#undef PLATOON_FIND
  return library;
}

std::mutex environment_mutex;

}  // namespace

Loader::Loader(const std::string& network_interface) : environment_lock_(environment_mutex) {
  for (const auto& [name, value] : kDefaults) set_default(name, value);
  const std::string rdma = rdma_ports();
  // By itself UCX writes to a socket 8 KiB at a time, and asks first before it sends much more.
  // Here a whole segment goes in one write. The two sizes must suit each other.
  if (!std::getenv("UCX_TCP_TX_SEG_SIZE") && !std::getenv("UCX_TCP_RX_SEG_SIZE")) {
    set_default("UCX_TCP_TX_SEG_SIZE", "520k");
    set_default("UCX_TCP_RX_SEG_SIZE", "520k");
  }
  if (rdma.empty()) set_default("UCX_RNDV_THRESH", "520k");
  // Below this size UCX calls a send finished while it still holds what the socket had no room for.
  // That would move only at this worker's next call, or never. RDMA needs its copies of small data.
  set_default("UCX_ZCOPY_THRESH", rdma.empty() ? "1" : "8k");
  if (!network_interface.empty() && std::getenv("UCX_NET_DEVICES") == nullptr) {
    set_default("UCX_NET_DEVICES", network_interface + rdma);
    // A listed RDMA port may well be down.
    set_default("UCX_WARN_INVALID_CONFIG", "no");
  }
}

Loader::~Loader() {
  for (const char* name : added_) ::unsetenv(name);
}

const UcxLibrary& Loader::library() const {
  static const UcxLibrary library = load();
  return library;
}

void Loader::set_default(const char* name, const std::string& value) {
  if (std::getenv(name) != nullptr) return;
  ::setenv(name, value.c_str(), 0);
  added_.push_back(name);
}

}  // namespace platoon::collectives::ucx
