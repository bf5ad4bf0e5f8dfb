#pragma once

// Checks the buffers of a training rule, and takes the rule's element-wise step on them, on the CPU
// or the GPU.

#include <initializer_list>
#include <span>

#include <platoon/buffer.hpp>

#include "collectives/elements/update.hpp"
#include "collectives/gpu/local_work.hpp"

namespace platoon::worker {

using collectives::Step;
using BufferLists = std::initializer_list<std::span<const Buffer>>;

// Throws Error unless the lists have the same types and counts, and hold numbers.
void check_alike(BufferLists lists);
// Does `check_alike`, and also checks that `step` can work on these types and in this memory.
void check_update(Step step, BufferLists lists);

// Takes `step` on the first buffer of each list, then on the second, and so on. The lists are the
// step's arrays a, b and c. GPU buffers need `gpu`.
void update(Step step, BufferLists lists, double alpha = 0,
            collectives::gpu::LocalWork* gpu = nullptr);

}  // namespace platoon::worker
