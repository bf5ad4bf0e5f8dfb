#pragma once

// What went wrong, as a value that agent and launcher pass around. Code that must react to a
// problem reads its code and never its words, which are put together only to be shown.

#include <cstdint>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

namespace platoon {

struct Problem {
  // The numbers travel over the link, so a change here raises link::kVersion.
  enum class Code : std::uint8_t {
    // Reaching a host
    login_failed,
    name_unknown,        // also that of a machine which is still starting
    host_starting,       // a tool such as kubectl says that the host is starting
    connection_refused,  // nothing listens, or nothing answers
    login_shed,          // the server hung up before the login, as a busy sshd does
    session_ended,       // the login worked, and then the program on the host exited
    link_lost,
    no_answer,
    // The job asks for what the host does not have
    no_folder,
    no_program,
    no_device,
    wrong_framework,
    no_such_rank,
    // The host's own trouble
    agent_failed,
    too_few_files,
    gpu_fault,  // the GPU's driver or tool fails, so the GPUs cannot be listed
    gpu_in_use,
    gpu_left_out,
    gpu_doubt,  // the workers may not get the GPUs that the user expects
    sync_failed,
    code_differs,  // from that of other hosts
    no_port,
    no_network,
    unfit_host,  // a limit that is too low, or another finding of `platoon doctor`
    // A running job
    process_failed,
    stalled,
    launcher_paused,  // the launcher was suspended for so long that its agents gave up
    launcher_failed,
    time_limit,
    collective_timeout,
  };

  // A note confirms what the user has asked for. Only an error keeps a host out of a job.
  enum class Severity : std::uint8_t { note, warning, error };

  Code code = Code::agent_failed;
  std::string what;
  std::string fix;  // what the user can do; may be empty
  Severity severity = Severity::error;
  bool fix_starts_line = false;
  bool is_refusal = false;  // of a login, which a server may hold against whoever repeats it

  // For a `what` that ends in a list or in another program's words, which the fix must not seem
  // to continue.
  static Problem quoting(Code code, std::string what, std::string fix);

  // Whether the same login may succeed a moment later.
  bool may_retry() const;
  // Whether the job asks for what a host lacks, which is often a mistake in the command.
  bool is_lack() const;
  // "what; fix".
  std::string text() const;

  static auto fields(auto& self) {
    return std::tie(self.code, self.what, self.fix, self.severity, self.fix_starts_line,
                    self.is_refusal);
  }
};

// One problem with a line for each of `problems`, and the last one's code. There must be at least
// one.
Problem combine(const std::vector<Problem>& problems);

class ProblemError : public std::runtime_error {
 public:
  explicit ProblemError(Problem found) : runtime_error(found.text()), problem(std::move(found)) {}
  ProblemError(Problem::Code code, std::string what, std::string fix = "")
      : ProblemError(Problem{code, std::move(what), std::move(fix)}) {}

  Problem problem;
};

// The problem of a ProblemError. Any other exception gives one with `code`.
Problem problem_of(const std::exception& error, Problem::Code code);

}  // namespace platoon
