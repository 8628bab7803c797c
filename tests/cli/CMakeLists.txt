function(has_test_packages result python)
  execute_process(COMMAND ${python} -c "import numpy, pytest"
                  RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  if(NOT status EQUAL 0)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(HEADRACE_PYTHON NAMES python3 python NAMES_PER_DIR HINTS /usr/bin
             VALIDATOR has_test_packages DOC "A Python 3 with NumPy and pytest, for the tests")

if(NOT HEADRACE_PYTHON)
  set(problem "The command line's tests need a Python 3 with NumPy and pytest. Run `apt install \
python3-numpy python3-pytest` and configure again, or set HEADRACE_PYTHON.")
  message(WARNING "${problem}")
  add_test(NAME cli.python COMMAND ${CMAKE_COMMAND} -E echo "${problem}")
  set_tests_properties(cli.python PROPERTIES WILL_FAIL TRUE)
  return()
endif()

set(environment HEADRACE_BIN=$<TARGET_FILE:headrace_cli> PYTHONDONTWRITEBYTECODE=1)
if(HEADRACE_SANITIZE)
  list(APPEND environment HEADRACE_SANITIZED=1)
endif()

file(GLOB files CONFIGURE_DEPENDS test_*.py)
foreach(file ${files})
  string(REGEX REPLACE ".*/test_(.*)\\.py$" "cli.\\1" name ${file})
  add_test(NAME ${name} COMMAND ${HEADRACE_PYTHON} -m pytest -q -p no:cacheprovider ${file})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${environment}")
endforeach()
