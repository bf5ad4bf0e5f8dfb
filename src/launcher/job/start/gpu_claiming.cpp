#include "launcher/job/start/gpu_claiming.hpp"

namespace platoon::launcher {
namespace {

// Each try that fails has lost a GPU to another job, so this is more than any host has GPUs.
constexpr int kMostClaimTries = 200;

}  // namespace

void GpuClaiming::begin(HostSetup& host, const OnDone& on_done, int tries) {
  if (host.placement.to_claim.empty()) return on_done(std::nullopt);
  if (tries == kMostClaimTries) {
    return on_done(
        Problem{Problem::Code::gpu_in_use, "other jobs keep taking its GPUs", "add --wait"});
  }
  const bool must_be_free = job_.plan.free.value;
  const link::ClaimGpus request{
      {job_.claimant(), link::unix_milliseconds(), host.placement.to_claim}, must_be_free};
  const auto take = [=, this, &host](const Result<link::GpusClaimed>& result) {
    if (result.problem || (result.reply.is_granted && must_be_free)) return on_done(result.problem);
    // A job that takes busy GPUs too keeps its choice, and learns whom to warn of.
    host.gpus.claims = result.reply.claims;
    try {
      place_again(host, job_.plan);
    } catch (const ProblemError& error) {
      return on_done(error.problem);
    }
    result.reply.is_granted ? on_done(std::nullopt) : begin(host, on_done, tries + 1);
  };
  requests_[host.id] = hosts_.ask(host.id, request, kNoDeadline, take);
}

}  // namespace platoon::launcher
