#pragma once

// Non-blocking TCP sockets, by numeric address alone: the agent looks up no names.

#include <string>

#include "base/fd.hpp"

namespace platoon::link::tcp {

// These throw std::system_error.
Fd listen_everywhere(int port);  // by IPv4 and IPv6; port 0 is the system's choice
Fd listen_on_loopback();
Fd start_connecting(const std::string& address, int port);

// Holds a port of 127.0.0.1 on which other processes may listen if they set SO_REUSEADDR, and which
// the system gives to nobody else. It is empty if that fails.
Fd reserve_on_loopback();

int port_of(int socket);

// Makes closing the socket reset the connection, so that neither port stays in TIME_WAIT.
void reset_on_close(int socket);

}  // namespace platoon::link::tcp
