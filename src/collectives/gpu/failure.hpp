#pragma once

#include <functional>

#include "collectives/engine/engine.hpp"

namespace platoon::collectives::gpu {

// Whatever stops an operation halfway leaves the peers out of step. So if `work` throws, this fails
// the worker, and throws its first failure or what the interrupt check threw.
void failing_the_worker(Engine& engine, const Signature& operation,
                        const std::function<void()>& work);

// The same on a lane's thread, where nothing is thrown.
void failing_the_worker_quietly(Engine& engine, const Signature& operation,
                                const std::function<void()>& work);

}  // namespace platoon::collectives::gpu
