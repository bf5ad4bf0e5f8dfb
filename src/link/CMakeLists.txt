platoon_module(link
  SOURCES channel.cpp frames.cpp local_socket.cpp messages.cpp ports.cpp probe_listener.cpp
          status_page.cpp stream_sender.cpp tcp.cpp tunnels.cpp
  PUBLIC platoon_base)
