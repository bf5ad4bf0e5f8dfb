#include "launcher/job/frameworks/framework.hpp"

namespace platoon::launcher {

std::string WorkerSetup::get(const std::string& name) const {
  if (worker_.variables.contains(name)) return worker_.variables.at(name);
  return value_of(start_.variables.contains(name) ? start_.variables : host().environment, name);
}

void WorkerSetup::set(const std::string& name, std::string value) {
  worker_.variables[name] = std::move(value);
}

void WorkerSetup::set_default(const std::string& name, std::string value) {
  if (!host().environment.contains(name)) set(name, std::move(value));
}

}  // namespace platoon::launcher
