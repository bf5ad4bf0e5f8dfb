#pragma once

// Takes the registers and a copy of the stack of a descendant's threads, for unwinding elsewhere. A
// thread that sleeps is read without being touched. One that spins may be paused while its stack is
// copied, which takes tens of microseconds.

#include <vector>

#include "link/reader_protocol.hpp"

namespace platoon::agent {

// The caller must be a thread that ends right afterwards: only the tracer's end releases a thread
// that has not stopped in time.
std::vector<link::reader_protocol::CapturedThread> capture_threads(
    const link::reader_protocol::Capture& request);

}  // namespace platoon::agent
