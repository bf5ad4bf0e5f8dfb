#pragma once

// Sends and receives a message on a ZeroMQ socket: one frame that holds its encoding, then its
// payload in as many frames as their size limit requires. Failures throw zmq::error_t.

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include <zmq.hpp>

#include "controller/payload.hpp"

namespace platoon::controller {

using Frames = std::vector<zmq::message_t>;

// Calls `on_delay` each time that the socket's timeout passes or a signal comes.
void send_frames(zmq::socket_t& socket, std::string_view encoding, const Payload& payload,
                 const std::function<void()>& on_delay);

// Nothing if the socket's timeout passes or a signal comes first.
std::optional<Frames> receive_frames(zmq::socket_t& socket, int flags);

// Joins `frames` into one payload. A single frame is moved, not copied, if it is aligned.
Payload join_payload(std::span<zmq::message_t> frames);

// Sends a frame that stands before those of `send_frames`, or alone. Returns false if the socket
// cannot take it now.
bool send_envelope(zmq::socket_t& socket, std::string_view encoding, bool more_follows);

}  // namespace platoon::controller
