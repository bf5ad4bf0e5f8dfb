#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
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
