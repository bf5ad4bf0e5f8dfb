#pragma once

// Reads the plain data in a pickle that PyTorch's C++ code has written. It runs nothing.

#include <string_view>

#include <nlohmann/json.hpp>

namespace platoon::stacks {

// Tuples become arrays. Throws std::exception at anything but numbers, text, lists and dictionaries
// with text for keys.
nlohmann::json unpickle(std::string_view bytes);

}  // namespace platoon::stacks
