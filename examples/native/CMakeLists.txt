cmake_minimum_required(VERSION 3.19)
project(blur C)

find_path(WEBGPU_INCLUDE webgpu.h PATH_SUFFIXES webgpu dawn REQUIRED)
find_library(WEBGPU_LIBRARY NAMES wgpu_native webgpu_dawn REQUIRED)
add_executable(blur blur.c)
target_include_directories(blur PRIVATE ${WEBGPU_INCLUDE})
target_link_libraries(blur PRIVATE ${WEBGPU_LIBRARY} m)

# Only a static library needs these lines.
if(WEBGPU_LIBRARY MATCHES "\\.a$")
  execute_process(COMMAND gpureport capture --link ${WEBGPU_LIBRARY} OUTPUT_VARIABLE flags COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(flags UNIX_COMMAND "${flags}")
  target_link_options(blur PRIVATE ${flags})
endif()

enable_testing()
add_test(NAME blur COMMAND blur)
