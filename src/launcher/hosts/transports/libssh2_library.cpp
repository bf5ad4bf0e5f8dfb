#include "launcher/hosts/transports/libssh2_library.hpp"

#include <dlfcn.h>

namespace platoon::launcher {
namespace {

template <class Function>
bool find_function(void* library, const char* name, Function& function) {
  function = reinterpret_cast<Function>(::dlsym(library, name));
  return function != nullptr;
}

bool open_libssh2() {
  void* library = ::dlopen("libssh2.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return false;
  bool has_all = true;
#define PLATOON_FIND(name) has_all &= find_function(library, #name, name);
  PLATOON_LIBSSH2_FUNCTIONS(PLATOON_FIND)
#undef PLATOON_FIND
  return has_all && libssh2_version(0x010a00) != nullptr && libssh2_init(0) == 0;
}

}  // namespace

bool load_libssh2() {
  // libssh2's set-up is not thread-safe, but that of a static is.
  static const bool is_loaded = open_libssh2();
  return is_loaded;
}

}  // namespace platoon::launcher
