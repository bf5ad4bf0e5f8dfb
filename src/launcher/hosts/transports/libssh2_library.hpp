#pragma once

// libssh2, loaded at the first login, since it and OpenSSL would slow every other command.

#include <libssh2.h>

namespace platoon::launcher {

#define PLATOON_LIBSSH2_FUNCTIONS(X)        \
  X(libssh2_agent_connect)                  \
  X(libssh2_agent_free)                     \
  X(libssh2_agent_get_identity)             \
  X(libssh2_agent_init)                     \
  X(libssh2_agent_list_identities)          \
  X(libssh2_agent_set_identity_path)        \
  X(libssh2_agent_userauth)                 \
  X(libssh2_channel_eof)                    \
  X(libssh2_channel_get_exit_status)        \
  X(libssh2_channel_open_ex)                \
  X(libssh2_channel_process_startup)        \
  X(libssh2_channel_read_ex)                \
  X(libssh2_channel_send_eof)               \
  X(libssh2_channel_wait_closed)            \
  X(libssh2_channel_write_ex)               \
  X(libssh2_init)                           \
  X(libssh2_knownhost_check)                \
  X(libssh2_knownhost_free)                 \
  X(libssh2_knownhost_init)                 \
  X(libssh2_knownhost_readline)             \
  X(libssh2_session_block_directions)       \
  X(libssh2_session_disconnect_ex)          \
  X(libssh2_session_free)                   \
  X(libssh2_session_handshake)              \
  X(libssh2_session_hostkey)                \
  X(libssh2_session_init_ex)                \
  X(libssh2_session_last_errno)             \
  X(libssh2_session_last_error)             \
  X(libssh2_session_method_pref)            \
  X(libssh2_session_set_blocking)           \
  X(libssh2_userauth_list)                  \
  X(libssh2_userauth_publickey_fromfile_ex) \
  X(libssh2_version)

// These hide the header's functions of the same names, so that its macros still work.
// NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name
#define PLATOON_DECLARE(name) inline decltype(&::name) name = nullptr;
PLATOON_LIBSSH2_FUNCTIONS(PLATOON_DECLARE)
#undef PLATOON_DECLARE

// Call it before any of those, from any thread. False if there is no libssh2 that will do.
bool load_libssh2();

}  // namespace platoon::launcher
