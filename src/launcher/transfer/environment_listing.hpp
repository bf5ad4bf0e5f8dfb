#pragma once

// Lists and hashes the files of a Python environment, and finds what a host needs to run it.

#include <string>

#include "launcher/transfer/python_environment.hpp"

namespace platoon::launcher {

struct EnvironmentListing {
  link::Manifest manifest;  // without the project's place on the hosts
  link::Platform platform;
  // Of all but the compiled modules, which come and go as the user works.
  std::string hash;
};

// A file is read only if it has changed since the listing that has left `index`. It blocks, and
// throws std::system_error.
EnvironmentListing list_environment(const PythonEnvironment& python, const std::string& index);

}  // namespace platoon::launcher
