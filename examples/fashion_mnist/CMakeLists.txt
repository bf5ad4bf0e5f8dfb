find_package(ZLIB REQUIRED)

add_executable(fashion_mnist_worker train.cpp)
target_link_libraries(fashion_mnist_worker PRIVATE Platoon::platoon ZLIB::ZLIB ${CMAKE_DL_LIBS})
target_compile_options(fashion_mnist_worker PRIVATE -O3 -fno-trapping-math)
set_target_properties(fashion_mnist_worker PROPERTIES
                      RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
