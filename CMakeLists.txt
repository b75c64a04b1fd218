cmake_minimum_required(VERSION 3.16)
project(humannet_ros)

find_package(ament_cmake REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)
find_package(geometry_msgs REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(std_msgs REQUIRED)

rosidl_generate_interfaces(${PROJECT_NAME}
  msg/Event.msg
  msg/Joint.msg
  msg/Person.msg
  msg/PersonArray.msg
  srv/Follow.srv
  DEPENDENCIES geometry_msgs std_msgs
)

# The generator exports NumPy's include path, which CMake rejects if it is inside the source tree.
if(TARGET ${PROJECT_NAME}__rosidl_generator_py)
  set_property(TARGET ${PROJECT_NAME}__rosidl_generator_py PROPERTY INTERFACE_INCLUDE_DIRECTORIES "")
endif()

# CMake prefers the active virtual environment's Python, which is the one that has torch.
message(STATUS "The nodes will run under ${Python3_EXECUTABLE}")
foreach(executable perception replay)
  configure_file(resource/executable.in bin/${executable} @ONLY)
  install(PROGRAMS ${CMAKE_CURRENT_BINARY_DIR}/bin/${executable} DESTINATION lib/${PROJECT_NAME})
endforeach()

install(DIRECTORY config launch resource
  DESTINATION share/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE
  PATTERN "*.in" EXCLUDE
)

ament_export_dependencies(rosidl_default_runtime)
ament_package()

# Up to Kilted, ament_python_install_package conflicts with the generated package of the same name,
# so the source is installed over that package. This rule must come last: from Lyrical on,
# ament_package() adds the rule that installs the generated, empty __init__.py.
install(DIRECTORY ${PROJECT_NAME}/
  DESTINATION ${PYTHON_INSTALL_DIR}/${PROJECT_NAME}
  PATTERN __pycache__ EXCLUDE
  PATTERN "*.pyc" EXCLUDE
)
