#define DOCTEST_CONFIG_IMPLEMENT
#include <poll.h>

#include <doctest/doctest.h>

// The sanitizers guess the bounds of a loaded library's thread-local storage, such as UCX's modules
// have. Now and then they take them from unrelated bytes, and crash (google/sanitizers#1322).
constexpr const char* kSanitizerOptions = "intercept_tls_get_addr=0";

extern "C" [[gnu::visibility("default")]] const char* __asan_default_options() {
  return kSanitizerOptions;
}
extern "C" [[gnu::visibility("default")]] const char* __tsan_default_options() {
  return kSanitizerOptions;
}

int main(int argc, char** argv) {
  // GCC 12's ThreadSanitizer allocates a thread's signal state in its first blocking call, and
  // loses a signal that comes meanwhile. This call is over before any child can send SIGCHLD.
  ::poll(nullptr, 0, 0);
  return doctest::Context(argc, argv).run();
}
