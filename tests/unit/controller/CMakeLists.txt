platoon_unit_test(controller SOURCES controller_test.cpp redelivery_test.cpp training_test.cpp
                  LIBRARIES platoon_controller)
