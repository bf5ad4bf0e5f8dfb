// Data-parallel training: every worker holds the whole network and takes its share of each batch,
// and an all-reduce averages the gradients.
//
//   platoon-launcher --cpu -n 4 -- ./fashion_mnist_worker [--epochs N] [--data FOLDER]
//   platoon-launcher -- ./fashion_mnist_worker --gpu
//
// With --gpu the gradients are averaged in GPU memory. The CPU computes them either way.

#include <cstdio>
#include <exception>
#include <memory>
#include <numeric>
#include <sstream>
#include <string_view>

#include <platoon/worker.hpp>

#include "dataset.hpp"
#include "gpu_array.hpp"
#include "network.hpp"

namespace {

// The batch is the whole job's, so any number of workers learns the same, to rounding.
constexpr std::size_t kBatch = 120;
constexpr float kLearningRate = 0.1F;
constexpr float kMomentum = 0.9F;

float test_accuracy(platoon::Worker& worker, std::span<const float> weights, const Dataset& test) {
  int right = 0;
  for (std::size_t i = worker.global_rank(); i < test.size(); i += worker.global_size()) {
    right += forward(weights, test.image(i)).best_class() == test.label(i);
  }
  worker.all_reduce(std::span(&right, 1), platoon::Op::sum);
  return 100 * static_cast<float>(right) / static_cast<float>(test.size());
}

// Every worker gets the same bits, so their weights never drift apart.
void average(platoon::Worker& worker, std::span<float> gradient, const GpuArray* on_gpu) {
  if (on_gpu == nullptr) {
    worker.all_reduce(gradient, platoon::Op::average);
    return;
  }
  on_gpu->upload(gradient);
  worker.all_reduce(platoon::on_gpu(on_gpu->data(), gradient.size()), platoon::Op::average);
  on_gpu->download(gradient);
}

void train(const std::string& folder, int epochs, bool uses_gpu) {
  platoon::Worker worker;
  const bool speaks = worker.global_rank() == 0;
  const Dataset training(folder, "train");
  const Dataset test(folder, "t10k");

  // Rank 0 draws everything that is random, and the others get copies.
  std::mt19937 random(1);
  std::vector<float> weights = speaks ? random_weights(random) : std::vector<float>(kParameters);
  worker.broadcast(weights, 0);
  std::vector<std::uint32_t> order(training.size());
  std::iota(order.begin(), order.end(), 0);

  // Any array would do. The workers of a host reduce one from `allocate` without copying it.
  const platoon::SharedArray<float> gradient = worker.allocate<float>(kParameters);
  const auto gpu_gradient =
      uses_gpu ? std::make_unique<GpuArray>(worker.device_index(), kParameters) : nullptr;
  std::vector<float> velocity(kParameters);
  // Averaging over the workers turns this into 1 / kBatch, even if their shares are unequal.
  const float scale = static_cast<float>(worker.global_size()) / kBatch;
  const std::size_t steps = epochs * (training.size() / kBatch);

  std::size_t step = 0;
  for (int epoch = 1; epoch <= epochs; ++epoch) {
    if (speaks) std::shuffle(order.begin(), order.end(), random);
    worker.broadcast(order, 0);

    for (std::size_t first = 0; first + kBatch <= order.size(); first += kBatch) {
      std::fill(gradient.begin(), gradient.end(), 0.0F);
      float loss = 0;
      for (std::size_t i = worker.global_rank(); i < kBatch; i += worker.global_size()) {
        const std::size_t sample = order[first + i];
        loss += scale *
                backward(weights, training.image(sample), training.label(sample), scale, gradient);
      }

      average(worker, gradient, gpu_gradient.get());
      const float rate =
          kLearningRate * static_cast<float>(steps - step) / static_cast<float>(steps);
      for (std::size_t i = 0; i < kParameters; ++i) {
        // A weight that has stopped learning would otherwise decay into slow subnormal numbers.
        velocity[i] =
            std::abs(velocity[i]) < 1e-20F ? gradient[i] : kMomentum * velocity[i] + gradient[i];
        weights[i] -= rate * velocity[i];
      }

      if (++step <= 5 || step % 250 == 0) {
        worker.all_reduce(std::span(&loss, 1), platoon::Op::average);
        if (speaks) std::printf("step %zu of %zu: loss %.6f\n", step, steps, loss);
      }
    }
    const float accuracy = test_accuracy(worker, weights, test);
    if (speaks) std::printf("epoch %d: test accuracy %.2f%%\n", epoch, accuracy);
  }

  const auto* bytes = reinterpret_cast<const Bytef*>(weights.data());
  std::printf("weights checksum %08lx\n", crc32(0, bytes, kParameters * sizeof(float)));
}

}  // namespace

int main(int argc, char** argv) {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  std::string folder = "/usr/share/datasets/fashion-mnist";
  int epochs = 4;
  bool uses_gpu = false;
  try {
    for (int i = 1; i < argc; ++i) {
      const std::string_view option = argv[i];
      const bool has_value = i + 1 < argc;
      if (option == "--gpu") {
        uses_gpu = true;
      } else if (option == "--data" && has_value) {
        folder = argv[++i];
      } else if (option != "--epochs" || !has_value || !(std::istringstream(argv[++i]) >> epochs) ||
                 epochs < 1) {
        throw std::runtime_error(
            "usage: fashion_mnist_worker [--epochs N] [--data FOLDER] [--gpu]");
      }
    }
    train(folder, epochs, uses_gpu);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
