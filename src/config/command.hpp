#pragma once

// Works out from a parsed command line what the workers run: an experiment, or a program after --.

#include <string>
#include <string_view>

#include "config/command_line.hpp"
#include "config/plan.hpp"

namespace platoon::config {

// Throws Error, with the likely fix, for an argument that is out of place.
Command read_command(const CommandLine& line, bool may_be_empty);

// Whether `name` is that of a program that runs scripts, such as python3.11 or bash.
bool is_interpreter(std::string_view name);

// Whether `word` is a script, an interpreter or a path, and so cannot be an experiment.
bool is_named_like_a_program(const std::string& word);

// The job's name without --name.
std::string default_name(const Command& command);

}  // namespace platoon::config
