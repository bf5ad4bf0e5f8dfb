#include "collectives/gpu/failure.hpp"

#include <fmt/core.h>
#include <platoon/error.hpp>

namespace platoon::collectives::gpu {
namespace {

// How long an error of the GPU waits for news of a dead peer.
constexpr std::chrono::seconds kGraceAfterError{1};

// Reading the arena of a worker that has died can fail before the agent has told of that death.
std::string blame_a_dead_peer(Engine& engine, const std::string& error) {
  const Context& context = engine.context();
  const Clock::time_point end = Clock::now() + kGraceAfterError;
  engine.poll([&] { return context.roster.local_participants() == 1 || Clock::now() >= end; });
  for (const int rank : context.roster.participants()) {
    if (!context.roster.is_local(rank) || !context.job->has_ended(rank)) continue;
    return fmt::format("{}; {} has exited, which may be why", error, context.roster.describe(rank));
  }
  return error;
}

}  // namespace

void failing_the_worker(Engine& engine, const Signature& operation,
                        const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (engine.was_interrupted()) throw;
    engine.report(name_of(operation.kind, operation.form), error.what());
  } catch (const std::exception& error) {
    if (engine.was_interrupted()) throw;
    engine.refuse(name_of(operation.kind, operation.form),
                  "failed: " + blame_a_dead_peer(engine, error.what()));
  }
}

void failing_the_worker_quietly(Engine& engine, const Signature& operation,
                                const std::function<void()>& work) {
  try {
    failing_the_worker(engine, operation, work);
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): the Engine keeps the failure
  }
}

}  // namespace platoon::collectives::gpu
