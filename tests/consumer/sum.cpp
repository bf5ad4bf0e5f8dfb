#include <cstdio>
#include <vector>

#include <platoon/worker.hpp>

int main() {
  platoon::Worker worker;
  std::vector<float> gradient(1000, worker.global_rank() + 1);
  worker.all_reduce(std::span(gradient), platoon::Op::sum);
  worker.barrier();
  std::printf("%g\n", gradient.back());
}
