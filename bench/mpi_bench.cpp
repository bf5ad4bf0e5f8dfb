// Runs the measuring loop of `platoon bench` on MPI, for compare.py. It takes the same options, but
// only float32.

#include <chrono>
#include <cstdio>
#include <exception>
#include <thread>

#include <mpi.h>

#include "bench/benchmark.hpp"

namespace platoon::bench {
namespace {

class Mpi final : public Library {
 public:
  Mpi() {
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks_);
  }
  Mpi(const Mpi&) = delete;
  // Over TCP, MPICH 4.0 hangs in MPI_Finalize if one rank starts to disconnect while another is
  // still in its last call. The pause lets all ranks finish that call first.
  ~Mpi() override {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int ranks() const override { return ranks_; }

  std::unique_ptr<Memory> open_memory(const Options& options) override {
    if (options.type != DataType::float32 || options.allocate || options.max_bytes > 4UL << 30) {
      throw UsageError("MPI is measured on ordinary float32 buffers of up to 4G");
    }
    return std::make_unique<HostMemory>();
  }

  // MPI has no grouped calls, so a group is one call for each buffer.
  void call(const Workload& workload, int root) override {
    for (std::size_t i = 0; i < workload.outputs().size(); ++i) {
      call(workload.operation(), workload.inputs()[i], workload.outputs()[i], root);
    }
  }

  double largest(double value) override {
    double result = 0;
    MPI_Allreduce(&value, &result, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return result;
  }

 private:
  void call(Operation operation, const ConstBuffer& input, const Buffer& output, int root) const {
    const void* in = input.data() == output.data() ? MPI_IN_PLACE : input.data();
    void* out = output.data();
    const int sent = static_cast<int>(input.count());
    const int received = static_cast<int>(output.count());
    switch (operation) {
      case Operation::all_reduce:
        MPI_Allreduce(in, out, sent, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        break;
      case Operation::broadcast:
        MPI_Bcast(out, sent, MPI_FLOAT, root, MPI_COMM_WORLD);
        break;
      case Operation::all_gather:
        MPI_Allgather(in, sent, MPI_FLOAT, out, sent, MPI_FLOAT, MPI_COMM_WORLD);
        break;
      case Operation::reduce_scatter:
        MPI_Reduce_scatter_block(in, out, received, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        break;
      case Operation::all_to_all:
        MPI_Alltoall(in, sent / ranks_, MPI_FLOAT, out, sent / ranks_, MPI_FLOAT, MPI_COMM_WORLD);
        break;
      case Operation::reduce:
        MPI_Reduce(in, out, sent, MPI_FLOAT, MPI_SUM, root, MPI_COMM_WORLD);
        break;
      case Operation::gather:
        MPI_Gather(in, sent, MPI_FLOAT, out, sent, MPI_FLOAT, root, MPI_COMM_WORLD);
        break;
      case Operation::scatter:
        MPI_Scatter(in, received, MPI_FLOAT, out, received, MPI_FLOAT, root, MPI_COMM_WORLD);
        break;
    }
  }

  int rank_ = 0;
  int ranks_ = 0;
};

}  // namespace
}  // namespace platoon::bench

int main(int argc, char** argv) {
  try {
    platoon::bench::Mpi library;
    return platoon::bench::run_benchmark(library, argc, argv);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
