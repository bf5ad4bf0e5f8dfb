#include "base/problem.hpp"

namespace platoon {

Problem Problem::quoting(Code code, std::string what, std::string fix) {
  return {code, std::move(what), std::move(fix), Severity::error, true};
}

bool Problem::may_retry() const {
  return code == Code::name_unknown || code == Code::host_starting || code == Code::login_shed;
}

bool Problem::is_lack() const {
  return code == Code::no_folder || code == Code::no_program || code == Code::no_device ||
         code == Code::wrong_framework || code == Code::no_such_rank;
}

std::string Problem::text() const {
  return fix.empty() ? what : what + (fix_starts_line ? "\n" : "; ") + fix;
}

Problem combine(const std::vector<Problem>& problems) {
  Problem all = problems.back();
  for (auto one = problems.rbegin() + 1; one != problems.rend(); ++one) {
    all.what.insert(0, one->text() + "\n");
  }
  return all;
}

Problem problem_of(const std::exception& error, Problem::Code code) {
  const auto* known = dynamic_cast<const ProblemError*>(&error);
  return known != nullptr ? known->problem : Problem{code, error.what()};
}

}  // namespace platoon
