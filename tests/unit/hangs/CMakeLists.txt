platoon_unit_test(hangs SOURCES counts_test.cpp detector_test.cpp diagnosis_test.cpp
                  LIBRARIES platoon_launcher_hangs platoon_stacks_counts)
