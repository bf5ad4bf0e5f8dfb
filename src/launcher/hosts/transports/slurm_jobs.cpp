#include "launcher/hosts/transports/slurm_jobs.hpp"

#include <csignal>

namespace platoon::launcher {

SlurmJobs::~SlurmJobs() {
  for (const auto& [job, inquiry] : inquiries_) inquiry.scontrol.signal(SIGTERM);
}

const ToolResult* SlurmJobs::details(const std::string& job) const {
  const auto found = inquiries_.find(job);
  if (found == inquiries_.end()) return nullptr;
  const std::optional<ToolResult>& known = found->second.details;
  return known ? &*known : nullptr;
}

SlurmJobs::Question SlurmJobs::ask(const std::string& job, const SpawnRequest& scontrol,
                                   OnAnswer on_answer) {
  Inquiry& inquiry = inquiries_[job];
  if (inquiry.scontrol.pid() == 0) {
    inquiry.scontrol = children_.run_tool(scontrol, [&inquiry](const ToolResult& result) {
      if (result.status.succeeded()) inquiry.details = result;
      for (const auto& weak : std::exchange(inquiry.waiting, {})) {
        if (const Question question = weak.lock()) (*question)(result);
      }
    });
  }
  Question question = std::make_shared<OnAnswer>(std::move(on_answer));
  inquiry.waiting.push_back(question);
  return question;
}

}  // namespace platoon::launcher
