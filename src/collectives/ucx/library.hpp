#pragma once

// Loads UCX at run time, so that a job on one host does not need it, and gives it Platoon's default
// settings.

#include <chrono>
#include <mutex>
#include <string>
#include <vector>

#include <ucp/api/ucp.h>

namespace platoon::collectives::ucx {

#define PLATOON_UCX_FUNCTIONS(X) \
  X(ucs_status_string)           \
  X(ucp_config_read)             \
  X(ucp_config_release)          \
  X(ucp_init_version)            \
  X(ucp_cleanup)                 \
  X(ucp_worker_create)           \
  X(ucp_worker_destroy)          \
  X(ucp_worker_get_address)      \
  X(ucp_worker_release_address)  \
  X(ucp_worker_get_efd)          \
  X(ucp_worker_arm)              \
  X(ucp_worker_signal)           \
  X(ucp_worker_progress)         \
  X(ucp_worker_flush_nbx)        \
  X(ucp_ep_create)               \
  X(ucp_ep_close_nbx)            \
  X(ucp_tag_send_nbx)            \
  X(ucp_tag_send_sync_nbx)       \
  X(ucp_tag_recv_nbx)            \
  X(ucp_request_check_status)    \
  X(ucp_request_cancel)          \
  X(ucp_request_free)

// Pointers to UCX's functions.
struct UcxLibrary {
#define PLATOON_DECLARE(name) decltype(&::name) name;  // NOLINT(bugprone-macro-parentheses)
  PLATOON_UCX_FUNCTIONS(PLATOON_DECLARE)
#undef PLATOON_DECLARE
};

// Puts Platoon's defaults for UCX into the environment while it lives, because UCX reads some
// settings only from there, as it loads. What the user or the site has set, in a variable or in a
// ucx.conf, is left alone. Create the UCX context and worker before the Loader is destroyed.
class Loader {
 public:
  Loader(const std::string& network_interface, std::chrono::milliseconds host_timeout);
  Loader(const Loader&) = delete;
  ~Loader();

  // Throws Error if UCX is not installed. The library is never unloaded.
  const UcxLibrary& library() const;

 private:
  std::unique_lock<std::mutex> environment_lock_;
  std::vector<std::string> added_;
};

}  // namespace platoon::collectives::ucx
