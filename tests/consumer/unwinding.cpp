// Rank 0 throws while its collective is unfinished. The library must see that exception, though it
// may have a C++ runtime of its own, or it would wait for rank 1 for ever.

#include <unistd.h>

#include <cstdio>
#include <stdexcept>
#include <vector>

#include <platoon/worker.hpp>

int main() {
  platoon::Worker worker;
  if (worker.global_rank() == 1) ::pause();
  std::vector<float> gradient(1000);
  try {
    const platoon::Handle handle = worker.async().all_reduce(std::span(gradient), platoon::Op::sum);
    throw std::logic_error("the user's own");
  } catch (const std::logic_error& error) {
    std::printf("%s, with %d in flight\n", error.what(), std::uncaught_exceptions());
  }
  try {
    worker.barrier();
  } catch (const platoon::Error&) {
    std::printf("the library's, with %d in flight\n", std::uncaught_exceptions());
  }
  return 7;
}
