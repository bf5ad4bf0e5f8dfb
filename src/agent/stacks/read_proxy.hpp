#pragma once

// Makes the stack reader's calls of process_vm_readv in its place. Under Yama's default only an
// ancestor may read a process, and this way py-spy works unchanged and the workers need no hook.

#include "base/fd.hpp"

namespace platoon::agent {

// Serves a seccomp listener, and blocks until the last process under its filter has ended.
void proxy_reads(const Fd& listener);

}  // namespace platoon::agent
