platoon_module(link
  SOURCES probe_listener.cpp channel.cpp frames.cpp local_socket.cpp messages.cpp ports.cpp status_page.cpp
          stream_sender.cpp tcp.cpp tunnels.cpp
  PUBLIC platoon_base)
