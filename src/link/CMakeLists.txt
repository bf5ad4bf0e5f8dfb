platoon_module(link
  SOURCES channel.cpp file_state.cpp frames.cpp local_socket.cpp messages.cpp ports.cpp
          probe_listener.cpp requests.cpp status_page.cpp stream_sender.cpp tcp.cpp tunnels.cpp
          project_paths.cpp snapshot_file.cpp stacks.cpp resumable_stream.cpp
  PUBLIC platoon_base)
