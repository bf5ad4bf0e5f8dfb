#include "collectives/ucx/library.hpp"

#include <dlfcn.h>

#include <cstdlib>
#include <utility>

#include <fmt/core.h>
#include <platoon/error.hpp>

#include "base/interfaces.hpp"

namespace platoon::collectives::ucx {
namespace {

constexpr std::pair<const char*, const char*> kDefaults[] = {
    // The process belongs to the user, so UCX must not install signal handlers, patch allocators or
    // write to standard output.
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
    // After a failure, UCX would warn of every message left unread.
    {"UCX_LOG_LEVEL", "error"},
    // Not every version of UCX knows all these settings.
    {"UCX_WARN_UNUSED_ENV_VARS", "no"},
    // No shared-memory transports: UCX could take two containers for one host, and only the job
    // knows which workers share a host.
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
  // By default UCX writes to a socket 8 KiB at a time, and uses a rendezvous for much larger
  // messages. These settings send a whole segment in one write. The two sizes must suit each other,
  // so neither is set if the user has set one.
  if (!std::getenv("UCX_TCP_TX_SEG_SIZE") && !std::getenv("UCX_TCP_RX_SEG_SIZE")) {
    set_default("UCX_TCP_TX_SEG_SIZE", "520k");
    set_default("UCX_TCP_RX_SEG_SIZE", "520k");
  }
  if (rdma.empty()) set_default("UCX_RNDV_THRESH", "520k");
  // Below this size, UCX reports a send as finished while it still buffers what the socket had no
  // room for. That data would move only at this worker's next call, or never. With RDMA the
  // threshold is higher, because small data must still be copied there.
  set_default("UCX_ZCOPY_THRESH", rdma.empty() ? "1" : "8k");
  if (!network_interface.empty() && std::getenv("UCX_NET_DEVICES") == nullptr) {
    set_default("UCX_NET_DEVICES", network_interface + rdma);
    // An RDMA port in the list may be down, which is no reason for a warning.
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
