#pragma once

// What table.cpp lends to the tables of sweeps and GPUs, so that all read alike.

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "launcher/watch/presentation.hpp"

namespace platoon::launcher::watch {

using Row = std::vector<std::string>;

inline constexpr const char* kNone = "-";

// "4m 2s".
std::string span(std::chrono::duration<double> time);
// "512M" or "7.5G".
std::string size(std::uint64_t mib);
// A span, from one recorded time to another, or to now if that is empty.
std::string time_between(const std::string& start, const std::string& end);
// "a,b,+3".
std::string list_hosts(Row hosts);
// The lines about a job that stand above its table.
std::string heading_of(const JobView& job);
// The lines of a table, without their ends, each cut to the terminal's width.
Row lines_of(const std::vector<Row>& rows, const TableOptions& options);
// Empty for none.
std::string count_left_out(std::size_t rows, const char* advice = "");

}  // namespace platoon::launcher::watch
