/* tools.h - the built-in tools that move files in and out. They expect to run as root. */
#pragma once

/* argv[0] names the tool. Returns its exit status: 127 if there is no such tool. */
int files_tool_main(int argc, char **argv);
