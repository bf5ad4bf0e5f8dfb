platoon_unit_test(link SOURCES link_test.cpp resumable_stream_test.cpp tunnels_test.cpp
                  LIBRARIES platoon_link)
