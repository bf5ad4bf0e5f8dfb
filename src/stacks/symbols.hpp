#pragma once

// Turns an address in a process's code into frames, with names and, in the user's own code, lines.

#include <elfutils/libdwfl.h>

#include <string>

#include "link/stacks.hpp"

namespace platoon::stacks {

// The path of a module, as the process has mapped it.
std::string path_of(Dwfl_Module* module);

// More than one where functions were inlined. `program` is the path of the process's executable.
// Any thread may call this, for a module that no other thread uses.
link::Frames frames_at(Dwfl_Module* module, Dwarf_Addr address, const std::string& program);

}  // namespace platoon::stacks
