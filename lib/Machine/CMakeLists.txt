# The built-in model is the file that users copy and edit, as a string literal.
set(model ${PROJECT_SOURCE_DIR}/machines/h100-sxm.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${model})
file(READ ${model} text)
file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/raddle/Machine/h100-sxm.json.inc
  CONTENT "R\"json(@text@)json\"\n" @ONLY)

raddle_library(RaddleMachine Machine.cpp)
