#pragma once

// What a job records and says of its code: its git commit, and where it has written files in its
// copies of a snapshot.

#include <optional>

#include "launcher/job/logs/job_record.hpp"
#include "launcher/job/logs/log_writer.hpp"
#include "launcher/snapshot/git.hpp"
#include "launcher/snapshot/host_copies.hpp"

namespace platoon::launcher {

class CodeReport {
 public:
  // Asks git for the commit, unless a snapshot or a sweep has it already. `on_commit` follows once
  // that is in `record`.
  CodeReport(Connector& connector, const JobSpec& job, JobRecord& record, Callback on_commit);

  // Calls back, maybe at once, when git has answered or has had its time.
  void when_done(const Callback& callback) { git_ ? git_->when_done(callback) : callback(); }
  void name_written_files(const HostCopies& copies, Console& console, LogWriter& logs) const;

 private:
  const JobSpec& job_;
  std::optional<GitStateQuery> git_;
};

}  // namespace platoon::launcher
