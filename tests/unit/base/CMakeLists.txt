platoon_unit_test(base SOURCES base_test.cpp cores_test.cpp LIBRARIES platoon_base)
