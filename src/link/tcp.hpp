#pragma once

// Non-blocking TCP sockets, by numeric address alone: the agent looks up no names.

#include <string>

#include "base/fd.hpp"

namespace platoon::link::tcp {

// These throw std::system_error.
Fd listen_everywhere(int port);  // by IPv4 and IPv6; port 0 is the system's choice
Fd listen_on_loopback();
Fd start_connecting(const std::string& address, int port);

int port_of(int socket);

// Makes closing the socket reset the connection, so that neither port stays in TIME_WAIT.
void reset_on_close(int socket);

}  // namespace platoon::link::tcp
